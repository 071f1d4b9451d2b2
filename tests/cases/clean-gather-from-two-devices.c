// expect: clean
// Each device has a partial result under one name, and each is fetched just before it is read.
int main(void) {
  int tally[4] = {0}, total = 0;
  for (int d = 0; d < 2; d++) {
#pragma omp target enter data map(to : tally) device(d)
  }
  for (int d = 0; d < 2; d++) {
#pragma omp target device(d)
    tally[0] += 21 * d;
  }
  for (int d = 0; d < 2; d++) {
#pragma omp target exit data map(from : tally) device(d)
    total += tally[0];
  }
  return total != 21;
}
