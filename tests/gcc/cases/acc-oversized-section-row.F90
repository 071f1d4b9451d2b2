! expect: oversized-section row
! needs: instrumented build
! help: not contiguous
! A matrix's row has gaps, and GCC maps a stride for each element, the last one included.
module rows
contains
  subroutine raise(row)
#ifdef FIXED
    real, contiguous :: row(:)
#else
    real :: row(:)
#endif
    !$acc parallel loop copy(row) ! <- here
    do i = 1, size(row)
      row(i) = row(i) + 1
    end do
  end subroutine
end module
program main
  use rows
  real :: a(4, 4)
  a = 1
  call raise(a(2, :))
  if (sum(a) /= 20) stop 1
end program
