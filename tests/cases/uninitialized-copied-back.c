// expect: uninitialized cells
// needs: instrumented build
// The kernel writes every other cell, and from overwrites the rest with whatever the device had.
#define CELL(i) cells[i]
int main(void) {
  short cells[41] = {0};
  int sum = 0;
#ifdef FIXED
#pragma omp target map(tofrom : cells)
#else
#pragma omp target map(from : cells)
#endif
  for (int i = 0; i < 41; i += 2) cells[i] = 1;
  for (int i = 0; i < 41; i++)
    sum += CELL(i); // <- here
  return sum != 21;
}
