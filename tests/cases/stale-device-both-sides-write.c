// expect: stale-device field
// needs: instrumented build
// help: narrowed to what the host has changed
// The host sets the boundary and kernels set the rest, so an update of the whole would be wrong.
int main(void) {
  double field[8] = {0};
#pragma omp target data map(tofrom : field)
  for (int step = 1; step <= 3; step++) {
    field[0] = step;
#ifdef FIXED
#pragma omp target update to(field[0:1])
#endif
#pragma omp target
    for (int i = 1; i < 8; i++) field[i] += field[0]; // <- here
  }
  return field[7] != 6;
}
