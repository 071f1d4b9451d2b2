// Makes as many checked offloads as the argument says. Each has two allocations and one launch,
// which go to two devices in turn.
#include "check.h"

enum { N = 512 };
long calls;
#pragma omp declare target(calls)

int main(int argc, char **argv) {
  long rounds = atol(argv[1]), in[N], out[N];
  for (long round = 0; round < rounds; round++) {
    for (int i = 0; i < N; i++) in[i] = round + i, out[i] = -1;
#pragma omp target device(round % 2) map(to : in) map(from : out) // the region
    {
      for (int i = 0; i < N; i++) out[i] = 3 * in[i];
      calls++;
    }
#pragma omp target update device(round % 2) from(calls)
    CHECK(calls == round / 2 + 1);
    for (int i = 0; i < N; i++) CHECK(out[i] == 3 * (round + i));
    if (argc > 2) printf("%ld ", round + 1), fflush(stdout);
  }
  puts("done");
}
