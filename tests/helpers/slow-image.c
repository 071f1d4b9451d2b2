// The device's constructor takes longer than a thread in a library's constructor would wait.
#include "check.h"
#include <stdio.h>
#include <unistd.h>

#pragma omp begin declare target device_type(nohost)
__attribute__((constructor)) void construct(void) {
  dprintf(STDOUT_FILENO, "constructed\n");
  sleep(3);
}
#pragma omp end declare target

int main(void) {
#pragma omp parallel num_threads(3)
  {
    int x = 0;
#pragma omp target map(tofrom : x)
    x++;
    CHECK(x == 1);
  }
}
