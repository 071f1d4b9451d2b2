// expect: out-of-bounds s.n
// needs: instrumented build
// help: s.n
// One member is left out, and lies after those that are mapped.
#include <stdlib.h>
struct S { double *a, *b; int n; };
int main(void) {
  struct S s = {calloc(8, 8), calloc(8, 8), 8};
  double r = 0;
#ifdef FIXED
#pragma omp target map(to : s.a[0:8], s.b[0:8], s.n) map(from : r)
#else
#pragma omp target map(to : s.a[0:8], s.b[0:8]) map(from : r)
#endif
  r = s.a[1] + s.b[1] + s.n; // <- here
  return r != 8;
}
