// expect: stale-host result
// needs: instrumented build
// Each of four threads fetches too little, and copies the whole.
#include <string.h>
int main(void) {
  int bad = 0;
#pragma omp parallel for num_threads(4) reduction(| : bad)
  for (int t = 0; t < 4; t++) {
    long result[10] = {0}, saved[10];
#pragma omp target data map(to : result)
    {
#pragma omp target
      for (int i = 0; i < 10; i++) result[i] = t + 1;
#ifdef FIXED
#pragma omp target update from(result[0:10])
#else
#pragma omp target update from(result[0:9])
#endif
    }
    memcpy(saved, result, sizeof saved); // <- here
    bad |= saved[9] != t + 1;
  }
  return bad;
}
