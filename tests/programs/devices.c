// Each device is a process of its own, with its own globals, and knows which it is.
// reads on purpose: stale-device stale-host
#include "check.h"
#include <unistd.h>

int counter = 5;
#pragma omp declare target to(counter)

static int stray_mappings(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512];
  int count = 0;
  while (fgets(line, sizeof line, maps))
    count += strstr(line, "offsim-device") && strtoul(line, NULL, 16) >= 0x500000000000;
  return fclose(maps), count;
}

int main(void) {
  int count = omp_get_num_devices(), pids[5];
  CHECK(count == 4 && omp_get_initial_device() == 4 && omp_get_device_num() == 4);
  counter = 100;
  for (int device = 0; device <= count; device++) {
    int number, total, is_host, seen, pid;
#pragma omp target device(device) map(from : number, total, is_host, seen, pid)
    number = omp_get_device_num(), total = omp_get_num_devices(), is_host = omp_is_initial_device(),
    seen = counter++, pid = getpid();
    CHECK(number == device && total == 4 && is_host == (device == 4) && seen == (is_host ? 100 : 5));
    pids[device] = pid;
    for (int other = 0; other < device; other++) CHECK(pids[other] != pid);
  }

  // Nothing large of the runtime's lies among the libraries, where a host pointer could hit it.
  int stray;
#pragma omp target map(from : stray)
  stray = stray_mappings();
  CHECK(stray == 0 && stray_mappings() == 0);

  omp_set_default_device(2);
#pragma omp target update from(counter)
  CHECK(counter == 6 && pids[4] == getpid());

  // A region's thread limit holds for that region alone.
  for (int limit = 0; limit < 2; limit++) {
    int limited, free;
#pragma omp target thread_limit(2 + limit) map(from : limited)
#pragma omp parallel num_threads(6)
#pragma omp single
    limited = omp_get_num_threads();
#pragma omp target map(from : free)
#pragma omp parallel num_threads(6)
#pragma omp single
    free = omp_get_num_threads();
    CHECK(limited == 2 + limit && free == 6);
#pragma omp target parallel thread_limit(3 + limit) num_threads(1) map(from : limited)
    limited = omp_get_thread_limit();
    CHECK(limited == 3 + limit);
  }
}
