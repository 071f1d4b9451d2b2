! expect: stale-device dt|params
! needs: instrumented build
! The time step lives in a common block, and the host shortens it.
subroutine advance(x)
  real :: x(8), dt, dx
  integer :: i
  common /params/ dt, dx
  !$omp declare target(/params/)
  !$omp target teams distribute parallel do map(tofrom: x)
  do i = 1, 8
    x(i) = x(i) + dt ! <- here
  end do
end subroutine
program main
  real :: x(8), dt, dx
  common /params/ dt, dx
  !$omp declare target(/params/)
  x = 0
  dt = 2
  !$omp target update to(dt)
  call advance(x)
  dt = 1
#ifdef FIXED
  !$omp target update to(dt)
#endif
  call advance(x)
  if (any(x /= 3)) stop 1
end program
