! expect: stale-host u
! needs: instrumented build
! A row is sent to a neighbour. It is not contiguous, so the call gets a temporary.
module halo
  real :: sent(6)
contains
  subroutine send(row, count)
    integer :: count
    real :: row(count)
    sent = row
  end subroutine
  subroutine send_any(row)
    real :: row(:)
    call send(row, size(row)) ! <- here
  end subroutine
end module
program main
  use halo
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
  call send_any(u(1,:))
  !$acc end data
  if (any(sent /= 7)) stop 1
end program
