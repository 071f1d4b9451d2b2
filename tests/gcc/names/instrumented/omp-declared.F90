! The runtime has only the symbols of declared variables.
! says: the kernel read `table(-1,2)`
! says: `!$omp target update to(table)`
! says: the kernel read `steps(2)`
! says: `!$omp target update to(steps)`
module constants
  real(8) :: table(-1:1,2) = 0
  !$omp declare target(table)
end module
program declared
  use constants
  implicit none
  integer :: count
  real(8) :: steps(3), got(2)
  common /clock/ count, steps
  !$omp declare target(/clock/)
  table(-1,2) = 0.1d0
  steps(2) = 0.1d0
  !$omp target map(from: got)
  got(1) = table(-1,2) ! <- here
  got(2) = steps(2) ! <- here
  !$omp end target
end program
