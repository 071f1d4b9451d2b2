! expect: freed-while-mapped -
! needs: instrumented build
! An array is deallocated inside the data region that will copy it back.
program main
  implicit none
  real, allocatable :: work(:)
  integer :: i
  allocate(work(100))
  work = 1
  !$acc data copy(work)
  !$acc parallel loop
  do i = 1, 100
    work(i) = 2
  end do
#ifndef FIXED
  deallocate(work) ! <- here
#endif
  !$acc end data
end program
