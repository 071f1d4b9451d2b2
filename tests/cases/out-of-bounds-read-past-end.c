// expect: out-of-bounds series
// The loop reads one element too many.
#include <stdlib.h>
int main(void) {
  double sum = 0, *block = aligned_alloc(64, 1024), *series = block + 2;
  for (int i = 0; i <= 10; i++) series[i] = 1;
#ifdef FIXED
#pragma omp target map(to : series[0:11]) map(tofrom : sum)
#else
#pragma omp target map(to : series[0:10]) map(tofrom : sum)
#endif
  for (int i = 0; i <= 10; i++)
    sum += series[i]; // <- here
  return sum != 11;
}
