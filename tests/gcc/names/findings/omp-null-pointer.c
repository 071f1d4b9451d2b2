// A pointer to data that is not mapped arrives as null. It is not used again, so optimised code forgets it.
// says: host-access: the kernel read `weights[5]`
// says: the kernel got null for `weights`
// says: add `map(tofrom: weights[0:N])`
#include <stdlib.h>
__attribute__((noinline)) double fifth(double *before, double *weights, double *after) {
  double got;
#pragma omp target map(from : got)
  {
    got = before[0];
    got += weights[5]; // <- here
    got += after[0];
  }
  return got;
}
static double *mapped(void) {
  double *data = calloc(8, sizeof *data);
#pragma omp target enter data map(to : data[0:8])
  return data;
}
int main(void) { return fifth(mapped(), calloc(8, sizeof(double)), mapped()); }
