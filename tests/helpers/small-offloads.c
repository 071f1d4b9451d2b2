// Makes as many small offloads as the argument says, and fails if they use the heap on either side.
#include "check.h"

typedef struct { int n; double *v; } Row;
#pragma omp declare mapper(Row r) map(r, r.v[0:r.n])

// The preloaded counter is in both processes.
extern long heap_calls(void) __attribute__((weak));
#pragma omp declare target to(heap_calls)

static double a[64], b[64], c[64], resident[1000][4];

static long offload(void) {
  long on_device;
  double scale[2] = {1, 2};
  Row row = {64, b};
#pragma omp target map(to : a, row) map(tofrom : c) map(from : on_device) firstprivate(scale)
  c[0] += scale[1] + a[0] + row.v[0], on_device = heap_calls();
#pragma omp target update to(resident[7:1])
  return heap_calls() + on_device;
}

int main(int argc, char **argv) {
  for (int i = 0; i < 1000; i++) {
#pragma omp target enter data map(to : resident[i:1])
  }
  int rounds = atoi(argv[1]);
  offload();
  long warm = offload();
  for (int i = 0; i < rounds; i++) CHECK(offload() == warm);
  CHECK(warm > 0 && c[0] == 2 * (rounds + 2));
}
