// expect: clean
// The host's copy restores the device's before each run, and a kernel stores the values that are there.
int main(void) {
  int state[128], same[128], sum = 0;
  for (int i = 0; i < 128; i++) state[i] = same[i] = 1;
#pragma omp target data map(to : state, same)
  for (int run = 0; run < 3; run++) {
#pragma omp target update to(state)
#pragma omp target map(tofrom : sum)
    for (int i = 0; i < 128; i++) sum += ++state[i], same[i] = 1;
    sum += same[run];
  }
  return sum != 771;
}
