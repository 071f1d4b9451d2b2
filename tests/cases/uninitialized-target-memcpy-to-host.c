// expect: uninitialized -
// needs: instrumented build
// note: allocated here
// `omp_target_memcpy` fetches more than the kernel has written.
#include <omp.h>
int main(void) {
  int fetched[8], host = omp_get_initial_device(), sum = 0;
  int *data = omp_target_alloc(sizeof fetched, 0);
#ifdef FIXED
  int written = 8;
#else
  int written = 7;
#endif
#pragma omp target is_device_ptr(data)
  for (int i = 0; i < written; i++) data[i] = i;
  omp_target_memcpy(fetched, data, sizeof fetched, 0, 0, host, 0);
  omp_target_free(data, 0);
  for (int i = 0; i < 8; i++) sum += fetched[i]; // <- here
  return sum != 28;
}
