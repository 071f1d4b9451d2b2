// expect: stale-host level
// needs: instrumented build
// note: changed by this call
// `omp_target_memcpy` changes the device's copy. The only kernel has nothing to do with that.
#include <omp.h>
int main(void) {
  int level = 1, fresh = 2, other = 0;
#pragma omp target map(tofrom : other)
  other++;
#pragma omp target enter data map(to : level)
  omp_target_memcpy(omp_get_mapped_ptr(&level, 0), &fresh, sizeof fresh, 0, 0, 0, omp_get_initial_device());
#ifdef FIXED
#pragma omp target update from(level)
#endif
  int seen = level; // <- here
#pragma omp target exit data map(delete : level)
  return seen != 2;
}
