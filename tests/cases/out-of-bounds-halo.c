// expect: out-of-bounds line
// needs: instrumented build
// The section lacks the element before it, which shares eight bytes with its first.
int main(void) {
  _Alignas(8) float line[20] = {1};
  float out = 0;
#ifdef FIXED
#pragma omp target map(to : line[0:19]) map(tofrom : out)
#else
#pragma omp target map(to : line[1:18]) map(tofrom : out)
#endif
  for (int i = 1; i < 19; i++)
    out += line[i - 1]; // <- here
  return out != 1;
}
