// A deferred region has the private values of the moment at which the program met it.
#include "check.h"

struct Step { int amounts[100]; };

static void add(int *total, int amount) {
  struct Step step = {.amounts[99] = amount};
  double scale = 2;
#pragma omp target nowait depend(inout : total[0]) map(total[0:1]) firstprivate(step, scale)
  *total = *total * scale + step.amounts[99];
}

int main(void) {
  int total = 0;
  add(&total, 1), add(&total, 10), add(&total, 100);
  CHECK(total == 0);
#pragma omp taskwait
  CHECK(total == 124);
}
