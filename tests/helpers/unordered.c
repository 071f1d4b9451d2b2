// Work that nothing orders. The argument says which wait is left out, if any.
#include "check.h"

static int stamps[6], clock_;

// Prints the order in which six regions ran.
static void race(void) {
#pragma omp target data map(stamps, clock_)
  {
    for (int i = 0; i < 6; i++) {
#pragma omp target nowait map(clock_)
      stamps[i] = __atomic_add_fetch(&clock_, 1, __ATOMIC_RELAXED);
    }
#pragma omp taskwait
  }
  for (int i = 0; i < 6; i++) printf("%d", stamps[i]);
}

int main(int argc, char **argv) {
  const char *missing = argv[1];
  int x = 0, y = 0, sent = 5, received = 0, host = omp_get_initial_device();
  if (!strcmp(missing, "order")) return race(), 0;

#pragma omp target data map(x, y)
  {
#pragma omp target nowait map(x) depend(out : x)
    x = 1;
    int *after = strcmp(missing, "depend") ? &x : &y;
#pragma omp target nowait map(x, y) depend(in : after[0])
    y = x + 1;
#pragma omp taskwait
#pragma omp target update from(y) nowait
    if (strcmp(missing, "update")) {
#pragma omp taskwait
    }
    printf("%d ", y);
#pragma omp taskwait
  }

#pragma omp target nowait map(x)
  x = 3;
  if (strcmp(missing, "region")) {
#pragma omp taskwait
  }
  printf("%d ", x);
#pragma omp taskwait

  omp_target_memcpy_async(&received, &sent, sizeof sent, 0, 0, host, host, 0, NULL);
  if (strcmp(missing, "copy")) {
#pragma omp taskwait
  }
  printf("%d", received);
#pragma omp taskwait
}
