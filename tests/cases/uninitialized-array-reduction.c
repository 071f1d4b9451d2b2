// expect: uninitialized a
// needs: instrumented build
// The reduction adds to an array that is only copied out. clang lists the array a second time, as
// `tofrom`, but that copies nothing.
int main(void) {
  int a[8] = {0};
#ifdef FIXED
#pragma omp target teams distribute parallel for map(tofrom : a) reduction(+ : a[0:8])
#else
#pragma omp target teams distribute parallel for map(from : a) reduction(+ : a[0:8]) // <- here
#endif
  for (int i = 0; i < 8; i++) a[i] += i;
  return a[7] != 7;
}
