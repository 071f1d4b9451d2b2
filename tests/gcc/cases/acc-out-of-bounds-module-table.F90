! expect: out-of-bounds weights
! needs: instrumented build
! A look-up runs one past the end of a table that a module declares for the device.
module quadrature
  real :: weights(5) = 1
  !$acc declare copyin(weights)
end module
program main
  use quadrature
  implicit none
  real :: total
  integer :: i, last
#ifdef FIXED
  last = 5
#else
  last = 6
#endif
  total = 0
  !$acc parallel loop reduction(+: total)
  do i = 1, last
    total = total + weights(i) ! <- here
  end do
  if (total /= 5) stop 1
end program
