// Under `requires unified_shared_memory`, kernels use the host's data unless a map says `close`.
#include "check.h"
#include <unistd.h>
#include <vector>

#pragma omp requires unified_shared_memory

int global = 1;
#pragma omp declare target to(global)

struct Holder { int *data; };

int main() {
  std::vector<int> numbers(4, 1);
  global = 2;
  auto twice = [&](int at) { numbers[at] *= 2; };
  for (int device = 0; device < 4; device++) {
    int number, team_number, pid;
#pragma omp target device(device) map(from : number, team_number, pid)
    {
      number = omp_get_device_num(), pid = getpid(), numbers[device] += global, twice(device);
#pragma omp parallel num_threads(2)
      if (omp_get_thread_num() == 1) team_number = omp_get_device_num();
    }
    CHECK(number == device && team_number == device && pid == getpid() && numbers[device] == 6);
  }
  CHECK(omp_get_device_num() == 4);

  int shared = 1, copied = 1;
#pragma omp target map(to : shared) map(close, to : copied)
  shared = copied = 2;
  CHECK(shared == 2 && copied == 1 && !PRESENT(&shared));

  // A close struct keeps its pointer to data that is not.
  Holder holder{numbers.data()};
#pragma omp target data map(close, to : holder)
#pragma omp target map(holder.data[0:4])
  holder.data[3] = 9;
  CHECK(numbers[3] == 9);
}
