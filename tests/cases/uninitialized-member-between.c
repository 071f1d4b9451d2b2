// expect: uninitialized s.b
// needs: instrumented build
// help: s.b[
// length: 8
// One member is left out, and lies between two that are mapped.
#include <stdlib.h>
struct S { double *a, *b; int n; };
int main(void) {
  struct S s = {calloc(8, 8), calloc(8, 8), 8};
  double r = 1;
#ifdef FIXED
#pragma omp target map(to : s.n, s.a[0:8], s.b[0:8]) map(from : r)
#else
#pragma omp target map(to : s.n, s.a[0:8]) map(from : r)
#endif
  r = s.a[s.n - 1] + s.b[1]; // <- here
  return r != 0;
}
