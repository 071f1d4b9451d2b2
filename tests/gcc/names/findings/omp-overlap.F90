! Sections are written with the array's own bounds.
! says: partial-overlap
! says: `a(:,-1:0)`
! says: map all of `a(:,-1:2)`
program overlap
  implicit none
  real, allocatable :: a(:,:)
  allocate(a(4,-1:3))
  a = 0
  !$omp target data map(a(:,-1:0))
  !$omp target map(a(:,0:2)) ! <- here
  a(1,0) = 1
  !$omp end target
  !$omp end target data
end program
