// expect: out-of-bounds x
// needs: instrumented build
// help: `x[0:2999]`
// The section is far too short, so the first bad index says little of what the kernel needs.
#include <stdlib.h>
int main(void) {
  int *x = calloc(3000, sizeof *x);
#ifdef FIXED
#pragma omp target teams distribute parallel for map(tofrom : x[0:3000])
#else
#pragma omp target teams distribute parallel for map(tofrom : x[0:30])
#endif
  for (int i = 0; i < 2999; i++) x[i] += i; // <- here
  return x[2998] != 2998;
}
