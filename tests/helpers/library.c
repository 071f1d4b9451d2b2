// A shared library that offloads, first from its constructor.
#include <unistd.h>

static int device;

int device_process(void) {
  int pid;
#pragma omp target map(from : pid)
  pid = getpid();
  return pid;
}

__attribute__((constructor)) static void construct(void) { device = device_process(); }

int is_apart(void) { return device != getpid() && device == device_process(); }
