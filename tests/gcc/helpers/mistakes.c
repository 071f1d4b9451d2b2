// Makes the mistake that the argument names.
#include <openacc.h>
#include <stdlib.h>
#include <string.h>

void GOMP_target_enter_exit_data(int, size_t, void **, size_t *, unsigned short *, unsigned, void **);

int main(int argc, char **argv) {
  int a[8], *unmapped = a;
  if (!strcmp(argv[1], "unknown-kind"))
    GOMP_target_enter_exit_data(-1, 1, (void *[]){a}, (size_t[]){4}, (unsigned short[]){0x3F}, 0, 0);
  if (!strcmp(argv[1], "absent")) {
#pragma acc serial present(a)
    a[0] = 1;
  }
  if (!strcmp(argv[1], "absent-update")) acc_update_self(a, sizeof a);
  if (!strcmp(argv[1], "host-pointer-on-queue")) {
#pragma acc serial async
    unmapped[0] = 1;
#pragma acc wait
  }
  if (!strcmp(argv[1], "free-mapped")) {
    void *memory = acc_malloc(sizeof a);
    acc_map_data(a, memory, sizeof a);
    acc_free(memory);
  }
  if (!strcmp(argv[1], "bad-queue")) acc_wait(-7);
}
