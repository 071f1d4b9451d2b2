// expect: crash -
// message: null pointer's target (signal 11
// A kernel stores through a null pointer.
int main(void) {
  int *volatile p = 0, done = 0;
#pragma omp target firstprivate(p) map(tofrom : done)
  {
#ifdef FIXED
    p = &done;
#endif
    *p = 1; // <- here
  }
  return done != 1;
}
