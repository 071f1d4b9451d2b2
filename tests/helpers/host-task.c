// A task that another module's `nowait` region waits for, and that ends only once that region has been met.
#include "check.h"

void twice(int *value);

#ifdef KERNEL
void twice(int *value) {
#pragma omp target map(value[0:1]) depend(inout : value[0]) nowait
  *value *= 2;
}
#else
int main(void) {
  int value = 0;
  omp_event_handle_t event;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : value) detach(event)
    {}
    twice(&value), value = 3, omp_fulfill_event(event);
  }
  CHECK(value == 6);
}
#endif
