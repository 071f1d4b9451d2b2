// A region follows a pointer that it does not list, and whose target is not on the device.
// says: host-access: the kernel read `weights[5]`
// says: add `copy(weights[0:N])`
#include <stdlib.h>
__attribute__((noinline)) double fifth(double *weights) {
  double got;
#pragma acc serial copyout(got)
  got = weights[5]; // <- here
  return got;
}
int main(void) { return fifth(calloc(8, sizeof(double))); }
