// expect: uninitialized top
// needs: instrumented build
// A reduction combines its result with the variable's old value.
int main(void) {
  int top = 0;
#ifdef FIXED
#pragma omp target parallel for map(tofrom : top) reduction(max : top)
#else
#pragma omp target parallel for map(from : top) reduction(max : top) // <- here
#endif
  for (int i = 0; i < 8; i++) top = i > top ? i : top;
  return top != 7;
}
