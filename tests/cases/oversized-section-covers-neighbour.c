// expect: oversized-section in
// needs: instrumented build
// A section is so long that it covers the next heap block, which is mapped too.
#include <stdlib.h>
int main(void) {
  int *in = calloc(8, sizeof *in), *out = calloc(8, sizeof *out);
#ifdef FIXED
#pragma omp target map(to : in[0:8]) map(tofrom : out[0:8])
#else
#pragma omp target map(to : in[0:64]) map(tofrom : out[0:8]) // <- here
#endif
  out[0] = in[0] + 1;
  return out[0] != 1;
}
