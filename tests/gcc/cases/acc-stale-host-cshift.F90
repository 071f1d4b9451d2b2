! expect: stale-host phi
! needs: instrumented build
! A periodic shift is left to the host, which has the values of the step before.
program main
  implicit none
  real(8), allocatable :: phi(:), east(:)
  integer :: i
  allocate(phi(16), east(16))
  phi = 0
  !$acc data copyin(phi)
  !$acc parallel loop
  do i = 1, 16
    phi(i) = i
  end do
#ifdef FIXED
  !$acc update self(phi)
#endif
  east = cshift(phi, 1) ! <- here
  !$acc end data
  if (east(16) /= 1) stop 1
end program
