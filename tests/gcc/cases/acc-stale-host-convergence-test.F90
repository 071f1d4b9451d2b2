! expect: stale-host residual
! needs: instrumented build
! The host tests a module's scalar, which a kernel has set. Its address is a constant.
module solver
  real(8) :: residual = 1, u(32) = 0
contains
  subroutine sweep()
    integer :: i
    !$acc serial present(u, residual)
    residual = 0
    do i = 1, 32
      residual = max(residual, (1 - u(i)) / 2)
      u(i) = (1 + u(i)) / 2
    end do
    !$acc end serial
  end subroutine
end module
program main
  use solver
  implicit none
  integer :: step
  !$acc data copy(u, residual)
  do step = 1, 100
    call sweep()
#ifdef FIXED
    !$acc update self(residual)
#endif
    if (residual < 1d-3) exit ! <- here
  end do
  !$acc end data
  if (step /= 10) stop 1
end program
