// The entry points of older compilers, called by hand.
// reads on purpose: stale-host
#include "check.h"
#include <stdint.h>

typedef void DataCall(int64_t, int, void **, void **, int64_t *, int64_t *);
DataCall __tgt_target_data_begin, __tgt_target_data_update, __tgt_target_data_end;
int __tgt_target(int64_t, void *, int, void **, void **, int64_t *, int64_t *);
int __tgt_target_teams_mapper(void *, int64_t, void *, int, void **, void **, int64_t *, int64_t *,
                              void **, void **, int, int);

struct Entry { void *address; char *name; size_t size; int flags, data; };
extern struct Entry __start_omp_offloading_entries[];

enum { TO = 0x1, FROM = 0x2, PARAMETER = 0x20, LITERAL = 0x100 };

void never_called(int *value) {
#pragma omp target map(value[0:1])
  ++*value;
}

int main(void) {
  int value = 1;
  void *kernel = __start_omp_offloading_entries[0].address, *pointers[] = {NULL, &value};
  int64_t sizes[] = {8, sizeof value};
  // This kernel was built to take a launch environment first.
  int64_t arguments[] = {PARAMETER | LITERAL, PARAMETER};
  __tgt_target_data_begin(-1, 1, pointers + 1, pointers + 1, sizes + 1, (int64_t[]){TO});
  CHECK(!__tgt_target(-1, kernel, 2, pointers, pointers, sizes, arguments) && value == 1);
  __tgt_target_data_update(-1, 1, pointers + 1, pointers + 1, sizes + 1, (int64_t[]){FROM});
  CHECK(value == 2);
  CHECK(!__tgt_target_teams_mapper(NULL, 0, kernel, 2, pointers, pointers, sizes, arguments, NULL, NULL, 1, 1));
  __tgt_target_data_end(-1, 1, pointers + 1, pointers + 1, sizes + 1, (int64_t[]){FROM});
  CHECK(value == 3 && !PRESENT(&value));
}
