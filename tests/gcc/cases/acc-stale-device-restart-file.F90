! expect: stale-device state
! needs: instrumented build
! The state is read from a restart file after it was copied to the device.
program main
  implicit none
  real(8), allocatable :: state(:)
  real(8) :: total
  integer :: i, unit
  allocate(state(32))
  state = 0
  open(newunit=unit, status='scratch', form='unformatted')
  write(unit) (1d0, i = 1, 32)
  rewind(unit)
  !$acc enter data copyin(state)
  read(unit) state
#ifdef FIXED
  !$acc update device(state)
#endif
  total = 0
  !$acc parallel loop reduction(+: total) present(state)
  do i = 1, 32
    total = total + state(i) ! <- here
  end do
  !$acc exit data delete(state)
  if (total /= 32) stop 1
end program
