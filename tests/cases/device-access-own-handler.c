// expect: device-access p
// without check: its own handler gets the fault
// The program installs a handler of its own after its first offload, which would hide the fault.
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
static sigjmp_buf back;
static void on_fault(int signal) { siglongjmp(back, 1); }
int main(void) {
  int *p = calloc(8, sizeof *p);
#pragma omp target map(p[0:8])
  p[0] = 1;
  signal(SIGSEGV, on_fault);
#ifdef FIXED
#pragma omp target data map(alloc : p[0:8])
#else
#pragma omp target data map(alloc : p[0:8]) use_device_ptr(p)
#endif
  if (!sigsetjmp(back, 1)) p[3] = 1; // <- here
  return p[3] != 1;
}
