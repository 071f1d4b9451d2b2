// Exits with 0 if a kernel knows that it is on a device, and the host that it is not. It is C++ too.
#ifdef _OPENACC
#include <openacc.h>
#define IS_ON_HOST acc_on_device(acc_device_host)
#else
#include <omp.h>
#define IS_ON_HOST omp_is_initial_device()
#endif

int main(void) {
  int kernel_is_on_host = 1;
#ifdef _OPENACC
#pragma acc parallel copy(kernel_is_on_host)
#else
#pragma omp target map(kernel_is_on_host)
#endif
  kernel_is_on_host = IS_ON_HOST;
  return kernel_is_on_host || !IS_ON_HOST;
}
