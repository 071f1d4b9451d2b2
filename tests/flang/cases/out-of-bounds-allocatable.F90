! expect: out-of-bounds u
! The map leaves out the upper halo, which the stencil reads.
program main
  implicit none
  real, allocatable :: u(:)
  real :: v(63)
  integer :: i
  allocate(u(0:64))
  u = 1
#ifdef FIXED
  !$omp target teams distribute parallel do map(to: u(0:64)) map(from: v)
#else
  !$omp target teams distribute parallel do map(to: u(0:63)) map(from: v)
#endif
  do i = 1, 63
    v(i) = u(i - 1) + u(i + 1) ! <- here
  end do
  if (any(v /= 2)) stop 1
end program
