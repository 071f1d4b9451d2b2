! expect: uninitialized flux
! needs: instrumented build
! The kernel sets only the interior, all of the array comes back, and all of it is written out.
program main
  implicit none
  real :: flux(0:9)
  character(200) :: line
  integer :: i
  flux = 0
#ifdef FIXED
  !$omp target teams distribute parallel do map(from: flux(1:8))
#else
  !$omp target teams distribute parallel do map(from: flux)
#endif
  do i = 1, 8
    flux(i) = i
  end do
  write(line, '(10f4.1)') flux ! <- here
  if (line(1:8) /= ' 0.0 1.0') stop 1
end program
