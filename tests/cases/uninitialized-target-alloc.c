// expect: uninitialized -
// needs: instrumented build
// Only half of an explicit allocation is filled.
#include <omp.h>
int main(void) {
  int ones[16], sum = 0, *counts = omp_target_alloc(sizeof ones, 0);
  for (int i = 0; i < 16; i++) ones[i] = 1;
#ifdef FIXED
  omp_target_memcpy(counts, ones, sizeof ones, 0, 0, 0, omp_get_initial_device());
#else
  omp_target_memcpy(counts, ones, sizeof ones / 2, 0, 0, 0, omp_get_initial_device());
#endif
#pragma omp target is_device_ptr(counts) map(tofrom : sum)
  for (int i = 0; i < 16; i++)
    sum += counts[i]; // <- here
  omp_target_free(counts, 0);
  return sum != 16;
}
