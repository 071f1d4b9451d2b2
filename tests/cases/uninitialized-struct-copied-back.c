// expect: uninitialized out
// needs: instrumented build
// help: copied `in`
// A kernel copies whole structs out of an array that nothing wrote, and the host uses the copies.
int main(void) {
  struct { int x, y; } in[8] = {0}, out[8] = {0};
#ifdef FIXED
#pragma omp target map(to : in) map(tofrom : out)
#else
#pragma omp target map(alloc : in) map(tofrom : out)
#endif
  for (int i = 0; i < 8; i++) out[i] = in[i];
  return out[3].x != 0; // <- here
}
