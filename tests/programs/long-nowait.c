// The dependants of a long `nowait` transfer wait for it.
#include "check.h"

enum { N = 1 << 20 };

int main(void) {
  int *arrays[6];
  for (int k = 0; k < 6; k++) {
    int *a = arrays[k] = malloc(N * sizeof *a);
    for (int i = 0; i < N; i++) a[i] = i;
#pragma omp target enter data map(to : a[0:N]) nowait depend(out : a[0])
#pragma omp target map(alloc : a[0:N]) nowait depend(inout : a[0])
    a[N - 1] += k;
#pragma omp target exit data map(from : a[0:N]) nowait depend(inout : a[0])
  }
#pragma omp taskwait
  for (int k = 0; k < 6; k++) CHECK(arrays[k][N - 1] == N - 1 + k && !PRESENT(arrays[k]));
}
