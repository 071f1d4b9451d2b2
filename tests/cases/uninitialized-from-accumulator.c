// expect: uninitialized total
// needs: instrumented build
// An accumulator is mapped with from, so it does not start at zero.
int main(void) {
  int total = 0;
#ifdef FIXED
#pragma omp target map(tofrom : total)
#else
#pragma omp target map(from : total)
#endif
  for (int i = 0; i < 10; i++)
    total += i; // <- here
  return total != 45;
}
