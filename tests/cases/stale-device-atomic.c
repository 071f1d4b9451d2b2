// expect: stale-device counts
// needs: instrumented build
// The host clears a histogram between two rounds, and the kernel's atomic updates go on from the old one.
int main(void) {
  int counts[4] = {0};
#pragma omp target data map(tofrom : counts)
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 4; i++) counts[i] = 0;
#ifdef FIXED
#pragma omp target update to(counts)
#endif
#pragma omp target
    for (int i = 0; i < 64; i++) {
#pragma omp atomic // <- here
      counts[i % 4]++; // <- here
    }
#pragma omp target update from(counts)
  }
  return counts[0] != 16;
}
