! expect: stale-host field
! needs: instrumented build
! help: one `enter data` too many
! Two routines enter the same array, so the one exit copies nothing.
program main
  real, allocatable :: field(:)
  allocate(field(8), source=1.0)
  !$acc enter data copyin(field)
#ifndef FIXED
  !$acc enter data copyin(field)
#endif
  !$acc parallel loop present(field)
  do i = 1, 8
    field(i) = 2
  end do
  !$acc exit data copyout(field)
  if (field(1) /= 2) stop 1 ! <- here
end program
