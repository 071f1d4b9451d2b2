// expect: out-of-bounds table
// needs: instrumented build
// A kernel reads past the end of a global that is declared for the device.
#pragma omp declare target
int table[5] = {1, 2, 3, 4, 5}, other[5] = {6};
#pragma omp end declare target
int main(void) {
#ifdef FIXED
  int n = 5, sum = 0;
#else
  int n = 8, sum = 0;
#endif
#pragma omp target map(tofrom : sum)
  for (int i = 0; i < n; i++) sum += table[i]; // <- here
  return sum != 15;
}
