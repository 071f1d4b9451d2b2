! expect: out-of-bounds weights
! needs: instrumented build
! A loop counts from 0, and so reads the bytes between two of a module's arrays.
module tables
  real :: nodes(8) = 1, weights(8) = 2, zones(8) = 3
  !$acc declare copyin(nodes, weights, zones)
end module
program main
  use tables
#ifdef FIXED
  integer :: first = 1
#else
  integer :: first = 0
#endif
  real :: total
  total = 0
  !$acc parallel loop reduction(+: total)
  do i = first, 8
    total = total + weights(i) ! <- here
  end do
  if (total /= 16) stop 1
end program
