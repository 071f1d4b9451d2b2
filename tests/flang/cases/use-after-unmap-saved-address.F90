! expect: use-after-unmap x
! The device's address of an array outlives the array's data region.
program main
  use iso_c_binding
  implicit none
  real, target :: x(8)
  real :: first
  type(c_ptr) :: address
  x = 1
  !$omp target enter data map(to: x)
  !$omp target map(to: x) map(from: address)
  address = c_loc(x)
  !$omp end target
#ifndef FIXED
  !$omp target exit data map(delete: x)
#endif
  !$omp target map(to: address) map(from: first)
  block
    real, pointer :: saved
    call c_f_pointer(address, saved)
    first = saved ! <- here
  end block
  !$omp end target
#ifdef FIXED
  !$omp target exit data map(delete: x)
#endif
  if (first /= 1) stop 1
end program
