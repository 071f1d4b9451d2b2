// A pointer to data that is not mapped arrives as null.
// says: host-access: the kernel read `weights[5]`
// says: the kernel got null for `weights`
// says: add `map(tofrom: weights[0:N])`
#include <stdlib.h>
__attribute__((noinline)) double fifth(double *weights) {
  double got;
#pragma omp target map(from : got)
  got = weights[5]; // <- here
  return got;
}
int main(void) { return fifth(calloc(8, sizeof(double))); }
