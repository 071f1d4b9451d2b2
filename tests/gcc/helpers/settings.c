// Prints where OpenMP and OpenACC run a region, and the number of threads there.
#include <omp.h>
#include <openacc.h>
#include <stdio.h>

int main(void) {
  int omp, threads, acc;
#pragma omp target map(from : omp, threads)
  omp = omp_get_device_num(), threads = omp_get_max_threads();
#pragma acc serial copyout(acc)
  acc = acc_on_device(acc_device_not_host);
  printf("omp %d, threads %d, acc %d %d\n", omp, threads, acc, acc_get_device_num(acc_device_default));
}
