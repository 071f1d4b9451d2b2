// expect: uninitialized a
// needs: instrumented build
// A macro gives the load and the store one place, as they have in an assignment to a bit-field.
#define ADD(sum, value) ((sum) += (value))
struct Flags { unsigned is_done : 1, level : 4; };
int main(void) {
  int a[8] = {0};
  struct Flags flags;
#ifdef FIXED
#pragma omp target map(tofrom : a) map(from : flags)
#else
#pragma omp target map(from : a) map(from : flags)
#endif
  {
    flags.is_done = 1;
    for (int i = 0; i < 8; i++) ADD(a[i], i); // <- here
  }
  return a[1] != flags.is_done;
}
