// expect: stale-device gain
// needs: instrumented build
// The host sets a declare target variable before any device has started.
#pragma omp declare target
double gain = 1;
#pragma omp end declare target
int main(void) {
  double out = 0;
  gain = 2.5;
#ifdef FIXED
#pragma omp target update to(gain)
#endif
#pragma omp target map(from : out)
  out = 4 * gain; // <- here
  return out != 10;
}
