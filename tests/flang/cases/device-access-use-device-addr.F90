! expect: device-access x
! Inside `use_device_addr` the name stands for the device's copy, which the host cannot read.
program main
  implicit none
  real, target :: x(8)
  real :: first
  !$omp target map(from: x)
  x = 1
  !$omp end target
  !$omp target data map(to: x)
#ifndef FIXED
  !$omp target data use_device_addr(x)
#endif
  first = x(1) ! <- here
#ifndef FIXED
  !$omp end target data
#endif
  !$omp end target data
  if (first /= 1) stop 1
end program
