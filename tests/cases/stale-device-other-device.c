// expect: stale-device field
// needs: instrumented build
// One device's result reaches the host, but not the other device.
#include <stdlib.h>
int main(void) {
  int n = 20000, last = 0, *field = calloc(n, sizeof *field);
#pragma omp target data map(to : field[0:n]) device(0)
#pragma omp target data map(to : field[0:n]) device(1)
  {
#pragma omp target device(0)
    field[n - 1] = 5;
#pragma omp target update from(field[0:n]) device(0)
#ifdef FIXED
#pragma omp target update to(field[0:n]) device(1)
#endif
#pragma omp target device(1) map(from : last)
    last = field[n - 1]; // <- here
  }
  free(field);
  return last != 5;
}
