! GCC drops the items of these updates, each of which is a whole variable of a `declare` directive.
module settings
  integer :: gain = 1, total = 0
  !$acc declare copyin(gain, total)
contains
  subroutine accumulate()
    !$acc routine seq
    total = total + gain
  end subroutine
end module
program main
  use settings
  do i = 2, 3
    gain = i
    !$acc update device(gain)
    !$acc serial
    call accumulate()
    !$acc end serial
    !$acc update self(total)
  end do
  if (total /= 5) stop 1
end program
