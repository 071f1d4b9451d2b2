// A region that the compiler emits for the host alone does not keep the other regions from running.
#include "check.h"

int count;

void never_called(void) {
#pragma omp metadirective when(device = {kind(host)} : target) default(parallel)
  count++;
}

int main(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host);
}
