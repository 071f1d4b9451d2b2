! expect: uninitialized bins
! needs: instrumented build
! The bins are zeroed on the host, but `copyout` does not take the zeros along.
program main
  implicit none
  integer :: bins(0:3), i
  bins = 0
#ifdef FIXED
  !$acc parallel loop copy(bins)
#else
  !$acc parallel loop copyout(bins)
#endif
  do i = 1, 40
    !$acc atomic update ! <- here
    bins(mod(i, 4)) = bins(mod(i, 4)) + 1 ! <- here
  end do
  if (any(bins /= 10)) stop 1
end program
