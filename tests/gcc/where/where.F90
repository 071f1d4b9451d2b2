! Exits with 0 if a kernel knows that it is on a device, and the host that it is not.
program where
#ifdef _OPENACC
  use openacc
#define IS_ON_HOST acc_on_device(acc_device_host)
#else
  use omp_lib
#define IS_ON_HOST omp_is_initial_device()
#endif
  logical :: kernel_is_on_host
  kernel_is_on_host = .true.
  !$omp target map(kernel_is_on_host)
  !$acc parallel copy(kernel_is_on_host)
  kernel_is_on_host = IS_ON_HOST
  !$acc end parallel
  !$omp end target
  if (kernel_is_on_host .or. .not. IS_ON_HOST) stop 1
end program
