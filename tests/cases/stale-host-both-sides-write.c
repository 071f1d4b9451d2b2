// expect: stale-host field
// needs: instrumented build
// help: narrowed to what the kernel has changed
// The host keeps the first element to itself, so copying the whole array back would be wrong.
int main(void) {
  int field[8] = {0};
#pragma omp target data map(to : field)
  {
#pragma omp target
    for (int i = 1; i < 8; i++) field[i] = i;
    field[0] = 100;
#ifdef FIXED
#pragma omp target update from(field[1:7])
#endif
  }
  return field[0] + field[7] != 107; // <- here
}
