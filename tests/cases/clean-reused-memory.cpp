// expect: clean
// Heap blocks and stack frames that were stale get new owners, some by way of an exception.
#include <cstdlib>
#include <stdexcept>
#include <string>
static void scratch(int *p, int n) {
#pragma omp target map(to : p[0:n])
  for (int i = 0; i < n; i++) p[i] = 7;
}
[[gnu::noinline]] static int on_stack(int round, int n) {
  int fixed[50] = {}, varying[n], sum = 0;
  for (int i = 0; i < n; i++) varying[i] = 0, sum += fixed[i];
  scratch(fixed, 50), scratch(varying, n);
  return round % 2 ? std::stoi("no number") : sum;
}
int main() {
  int sum = 0;
  for (int round = 0; round < 6; round++) {
    int *block = (int *)calloc(1000, sizeof *block);
    for (int i = 0; i < 1000; i++) sum += block[i];
    scratch(block, 1000);
    free(block);
    try { sum += on_stack(round, 5 + 7 * round); } catch (const std::invalid_argument &) {}
  }
  return sum;
}
