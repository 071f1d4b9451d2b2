! expect: stale-host u
! needs: instrumented build
! A routine computes with a row. That is not contiguous, so the routine gets a temporary.
module rows
  real :: doubled(6)
contains
  subroutine double(row, count)
    integer :: count
    real :: row(count)
    doubled = 2 * row ! <- here
  end subroutine
  subroutine double_any(row)
    real :: row(:)
    call double(row, size(row))
  end subroutine
end module
program main
  use rows
  implicit none
  real, allocatable :: u(:,:)
  allocate(u(0:5,6))
  u = 0
  !$acc data copyin(u)
  !$acc kernels
  u = 7
  !$acc end kernels
#ifdef FIXED
  !$acc update self(u)
#endif
  call double_any(u(1,:))
  !$acc end data
  if (any(doubled /= 14)) stop 1
end program
