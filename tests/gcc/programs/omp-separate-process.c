// stdout: constructor|main|kernel|after
// The device is another process, with its own globals. It runs neither `main` nor a constructor.
#include "check.h"
#include <unistd.h>

int counter = 5, table[4];
#pragma omp declare target to(counter) link(table)

__attribute__((constructor)) static void construct(void) { puts("constructor"); }

int main(void) {
  int pid, seen, number, (*volatile is_host)(void) = omp_is_initial_device;
  puts("main");
  counter = 7, table[1] = 3;
#pragma omp target map(from : pid, seen, number) map(table) device(2)
  {
    puts("kernel");
    pid = getpid(), seen = counter++, number = omp_get_device_num();
    table[2] = table[1] + 1;
  }
  puts("after");
  CHECK(pid != getpid() && seen == 5 && counter == 7 && number == 2 && table[2] == 4 && is_host());
#pragma omp target update from(counter) device(2)
  CHECK(counter == 6 && omp_get_num_devices() == 4 && omp_get_initial_device() == 4);
#pragma omp target map(from : pid) if (0)
  pid = getpid();
  CHECK(pid == getpid());
}
