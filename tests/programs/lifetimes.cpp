// stdout: device constructor|main|host destructor, 2 on the device|device destructor
// Regions run in constructors and destructors, and the device has both of its own.
#include "check.h"

#pragma omp declare target
struct Global {
  int value = 1;
  Global() { if (!omp_is_initial_device()) puts("device constructor"); }
  ~Global() { if (!omp_is_initial_device()) puts("device destructor"); }
} global;
#pragma omp end declare target

struct Host {
  Host() {
#pragma omp target
    global.value++;
  }
  ~Host() {
    int value;
#pragma omp target map(from : value)
    value = global.value;
    printf("host destructor, %d on the device\n", value);
  }
} host;

int main() { puts("main"); }
