// expect: stale-host p
// needs: instrumented build
// What is stale in a block is stale in the block that `realloc` moves it to.
#include <stdlib.h>
int main(void) {
  int *p = calloc(8, sizeof *p);
#ifdef FIXED
#pragma omp target map(tofrom : p[0:8])
#else
#pragma omp target map(to : p[0:8])
#endif
  p[3] = 1;
  p = realloc(p, 64 * sizeof *p);
  return p[3] != 1; // <- here
}
