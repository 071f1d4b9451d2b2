! expect: stale-host total
! needs: instrumented build
! stdout: 55
! A sum is printed while its result is still on the device.
program main
  implicit none
  integer :: total, i
  total = 0
  !$acc data copy(total)
  !$acc parallel loop reduction(+: total) present(total)
  do i = 1, 10
    total = total + i
  end do
#ifdef FIXED
  !$acc update self(total)
#endif
  print '(i0)', total ! <- here
  !$acc end data
end program
