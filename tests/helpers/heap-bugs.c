// Three bugs that a check finds only if it hears of each `malloc` and `free`, and one correct reuse.
#include <stdlib.h>

static volatile int sink;

int work(void) {
  int *lost = calloc(4, sizeof *lost);
#pragma omp target map(to : lost[0:4])
  lost[2] = 5;
  sink = lost[2];
  free(lost);

  for (int round = 0; round < 3; round++) {
    int *scratch = calloc(1000, sizeof *scratch);
    sink = scratch[500];
#pragma omp target map(to : scratch[0:1000])
    scratch[500] = 5;
    free(scratch);
  }

  int *few = calloc(4, sizeof *few);
#pragma omp target data map(alloc : few[0:5])
  {}

  int *gone = calloc(4, sizeof *gone), first;
#pragma omp target data map(to : gone[0:4])
  {
    free(gone);
#pragma omp target map(from : first)
    first = gone[0];
  }
  return first;
}
