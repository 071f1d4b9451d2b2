// expect: stale-host field
// needs: instrumented build
// help: narrowed to what the kernel has changed
// The device has only a half of the array, so copying it all back would bring garbage.
int main(void) {
  int field[8] = {1}, sum;
#pragma omp target data map(alloc : field)
  {
#pragma omp target
    for (int i = 4; i < 8; i++) field[i] = i;
#ifdef FIXED
#pragma omp target update from(field[4:4])
#endif
    sum = field[0] + field[7]; // <- here
  }
  return sum != 8;
}
