! expect: oversized-section a|work
! needs: instrumented build
! A routine is told that its array is longer than the caller's local variable is.
subroutine clear(a, n, used)
  integer :: n, used, i
  real :: a(n)
  !$acc parallel loop copy(a(1:n)) ! <- here
  do i = 1, used
    a(i) = 0
  end do
end subroutine
subroutine solve()
  real :: work(20)
  work = 1
#ifdef FIXED
  call clear(work, 20, 20)
#else
  call clear(work, 24, 20)
#endif
  if (any(work /= 0)) stop 1
end subroutine
program main
  call solve()
end program
