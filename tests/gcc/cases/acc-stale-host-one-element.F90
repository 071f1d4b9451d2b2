! expect: stale-host energy
! needs: instrumented build
! The main program reads one element, by a constant index, of an array that is static.
program main
  implicit none
  real, save :: energy(64)
  real :: first
  integer :: i
  energy = 0
  !$acc enter data copyin(energy)
  !$acc parallel loop present(energy)
  do i = 1, 64
    energy(i) = i
  end do
#ifdef FIXED
  !$acc update self(energy(1:1))
#endif
  first = energy(1) ! <- here
  !$acc exit data delete(energy)
  if (first /= 1) stop 1
end program
