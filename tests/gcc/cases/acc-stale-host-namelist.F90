! expect: stale-host levels
! needs: instrumented build
! A namelist writes out an array whose last column a kernel has changed.
program main
  real :: levels(4, 2)
  character(200) :: text
  namelist /state/ levels
  levels = 0
  !$acc data copyin(levels)
  !$acc parallel loop
  do i = 1, 4
    levels(i, 2) = i
  end do
#ifdef FIXED
  !$acc update self(levels)
#endif
  write(text, nml=state) ! <- here
  !$acc end data
end program
