// expect: crash -
// message: overflowed its stack
// A kernel's recursion does not end.
static int depth(int n) { volatile int frame[256] = {n}; return n == 0 ? 0 : depth(n - 2) + frame[1] + 1; } // <- here
int main(void) {
#ifdef FIXED
  int n = 10;
#else
  int n = 11;
#endif
#pragma omp target map(tofrom : n)
  n = depth(n);
  return n != 5;
}
