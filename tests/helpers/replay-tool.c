// Uses the two entry points for record and replay as LLVM's replay tool does.
#include "check.h"
#include <stdbool.h>
#include <stdint.h>

int __tgt_activate_record_replay(int64_t, uint64_t, void *, bool, bool, uint64_t *);
int __tgt_target_kernel_replay(void *, int64_t, void *, void *, int64_t, void **, long *, int, int, int, uint64_t);
extern void *__start_omp_offloading_entries[];

int main(void) {
  int data[3] = {1, 2, 3}, *second = data + 1;
  uint64_t shift;
  CHECK(!__tgt_activate_record_replay(0, 0, NULL, true, false, &shift));
#pragma omp target map(second[0:1])
  *second += 40;

  char *recorded = (char *)0x1000;
  CHECK(!__tgt_activate_record_replay(1, sizeof data, recorded, false, true, &shift));
  void *kernel = __start_omp_offloading_entries[0], *arguments[] = {recorded - shift};
  CHECK(!__tgt_target_kernel_replay(NULL, 1, kernel, data, sizeof data, arguments, (long[]){8}, 1, -1, 0, 0));
}
