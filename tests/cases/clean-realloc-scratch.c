// expect: clean
// A scratch array that only kernels use grows between them, and the host reads only what it has stored.
#include <stdlib.h>
int main(void) {
  int *scratch = NULL, sum = 0;
  for (int n = 8; n <= 8192; n *= 4) {
    scratch = realloc(scratch, n * sizeof *scratch);
#pragma omp target map(alloc : scratch[0:n]) map(tofrom : sum)
    for (int i = 0; i < n; i++) sum += scratch[i] = 1;
  }
  scratch = realloc(scratch, 4 * sizeof *scratch);
  scratch[0] = sum;
  return scratch[0] != 10920;
}
