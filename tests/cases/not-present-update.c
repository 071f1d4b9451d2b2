// expect: not-present grid
// The array is on the first device, and the update asks the second.
int main(void) {
  int grid[4][4] = {{0}};
#pragma omp target data map(to : grid) device(0)
  {
#ifdef FIXED
#pragma omp target update from(present : grid) device(0)
#else
#pragma omp target update from(present : grid) device(1) // <- here
#endif
  }
  return grid[3][3];
}
