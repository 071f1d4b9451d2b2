// A library that offloads from its constructor, while another thread is offloading too.
#include "check.h"

void let_other_thread_offload(void);

__attribute__((constructor)) static void offload_under_loader_lock(void) {
  let_other_thread_offload();
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host);
}
