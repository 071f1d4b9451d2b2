// expect: clean
// Two devices each keep the whole array, work on their halves at once, and exchange them through the host.
#include <stdlib.h>
int main(void) {
  int half = 9000, n = 2 * half, *a = calloc(n, sizeof *a), bad = 0;
  for (int d = 0; d < 2; d++) {
#pragma omp target enter data map(to : a[0:n]) device(d)
  }
  for (int step = 1; step <= 5; step++) {
    for (int d = 0; d < 2; d++) {
#pragma omp target nowait device(d)
      for (int i = 0; i < half; i++) a[d * half + i] = a[(1 - d) * half + i] + 1;
    }
#pragma omp taskwait
    for (int d = 0; d < 2; d++) {
#pragma omp target update from(a[d * half:half]) device(d)
#pragma omp target update to(a[d * half:half]) device(1 - d)
    }
    for (int i = 0; i < n; i++) bad |= a[i] != step;
  }
  for (int d = 0; d < 2; d++) {
#pragma omp target exit data map(delete : a[0:n]) device(d)
  }
  free(a);
  return bad;
}
