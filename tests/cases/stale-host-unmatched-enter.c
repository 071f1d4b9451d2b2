// expect: stale-host x
// needs: instrumented build
// help: enter data
// A routine enters and never exits, so the caller's exit copies nothing.
#include <stdlib.h>
static void step(int *x) {
#pragma omp target enter data map(alloc : x[0:8])
#pragma omp target
  x[0]++; // <- last use
#ifdef FIXED
#pragma omp target exit data map(release : x[0:8])
#endif
}
int main(void) {
  int *x = calloc(8, sizeof *x);
#pragma omp target enter data map(to : x[0:8])
  step(x);
#pragma omp target exit data map(from : x[0:8])
  return x[0] != 1; // <- here
}
