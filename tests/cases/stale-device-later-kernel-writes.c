// expect: stale-device level
// needs: instrumented build
// help: narrowed to what the host has changed
// Only the first pass reads stale data. An update before each kernel would undo the second kernel.
int main(void) {
  int level[4] = {0}, sum = 0;
#pragma omp target data map(to : level)
  {
    level[0] = 1;
#ifdef FIXED
#pragma omp target update to(level)
#endif
    for (int pass = 0; pass < 3; pass++) {
#pragma omp target map(tofrom : sum)
      sum += level[0]; // <- here
#pragma omp target
      level[0] = 10;
    }
  }
  return sum != 21;
}
