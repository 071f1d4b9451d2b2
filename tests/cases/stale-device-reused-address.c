// expect: stale-device batch
// needs: instrumented build
// A block is freed while it is mapped. The next has its address, so its map copies nothing.
#include <stdlib.h>
static int first_of(int value) {
  int first, *batch = malloc(200 * sizeof *batch);
  for (int i = 0; i < 200; i++) batch[i] = value;
#pragma omp target enter data map(to : batch[0:200])
#pragma omp target map(from : first)
  first = batch[0]; // <- here
#ifdef FIXED
#pragma omp target exit data map(delete : batch[0:200])
#endif
  free(batch);
  return first;
}
int main(void) {
  int sum = 0;
  for (int value = 1; value <= 8; value++) sum += first_of(value);
  return sum != 36;
}
