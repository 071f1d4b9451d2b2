// expect: oversized-section taps
// needs: instrumented build
// A function maps one element more than its caller's array has.
static int total(const int *taps, int n) {
  int sum = 0;
#ifdef FIXED
#pragma omp target map(to : taps[0:n]) map(tofrom : sum)
#else
#pragma omp target map(to : taps[0:n + 1]) map(tofrom : sum) // <- here
#endif
  for (int i = 0; i < n; i++) sum += taps[i];
  return sum;
}
int main(int argc, char **argv) {
  int fixed[5] = {1, 2, 3}, varying[argc + 2];
  for (int i = 0; i < argc + 2; i++) varying[i] = 0;
  return total(varying, argc + 2) + total(fixed, 5) != 6;
}
