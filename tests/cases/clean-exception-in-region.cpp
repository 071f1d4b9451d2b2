// expect: clean
// An exception is caught while the device has the newer copy of an array on the stack.
#include <string>
int main() {
  int values[33] = {}, sum = 0;
#pragma omp target data map(to : values)
  for (int round = 0; round < 2; round++) {
#pragma omp target map(tofrom : sum)
    for (int i = 0; i < 32; i++) sum += ++values[i];
    sum += values[32];
    try { sum += std::stoi("no number"); } catch (...) {}
  }
  return sum != 96;
}
