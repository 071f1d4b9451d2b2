! expect: host-access heat_ratio
! needs: instrumented build
! help: `declare target`
! A procedure reads a module's variable, which the map clause does not reach.
module gas
  real :: heat_ratio = 1
#ifdef FIXED
  !$omp declare target(heat_ratio)
#endif
contains
  real function pressure(energy)
    !$omp declare target
    real, value :: energy
    pressure = heat_ratio * energy ! <- here
  end function
end module
program main
  use gas
  real :: p(4)
  heat_ratio = 2
  !$omp target teams distribute parallel do map(from: p) map(always, to: heat_ratio)
  do i = 1, 4
    p(i) = pressure(3.0)
  end do
  if (any(p /= 6)) stop 1
end program
