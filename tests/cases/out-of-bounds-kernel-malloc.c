// expect: out-of-bounds -
// needs: instrumented build
// A kernel writes one element past a block that it has allocated itself.
#include <stdlib.h>
int main(void) {
#ifdef FIXED
  int n = 5, last = 0;
#else
  int n = 6, last = 0;
#endif
#pragma omp target map(from : last)
  {
    int *block = malloc(5 * sizeof *block);
    for (int i = 0; i < n; i++) block[i] = i; // <- here
    last = block[4];
    free(block);
  }
  return last != 4;
}
