// expect: stale-host values
// needs: instrumented build
// The library's own loop reads a vector that only the device has filled.
#include <numeric>
#include <vector>
int main() {
  std::vector<int> storage(50000);
  int *values = storage.data(), n = storage.size(), sum;
#pragma omp target data map(to : values[0:n])
  {
#pragma omp target teams distribute parallel for
    for (int i = 40000; i < n; i++) values[i] = 1;
#ifdef FIXED
#pragma omp target update from(values[0:n])
#endif
    sum = std::accumulate(storage.begin(), storage.end(), 0); // <- here
  }
  return sum != 10000;
}
