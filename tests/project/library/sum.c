// The loop lacks a reduction, which only a build for races shows.
int sum_below(int limit) {
  int sums[1] = {0};
#ifdef _OPENACC
#pragma acc parallel loop
#else
#pragma omp target teams distribute parallel for simd
#endif
  for (int i = 0; i < limit; i++) sums[0] += i;
  return sums[0];
}
