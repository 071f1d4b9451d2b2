// Run with LIBOMP_NUM_HIDDEN_HELPER_THREADS=0. libomp's threads 1 to 8 are then ordinary ones,
// though the environment no longer says so. libomp crashes if a tied task leaves work behind, so a
// `_nowait` entry point must finish its work there before it returns.
#include "check.h"
#include <stdint.h>

void __tgt_target_data_begin_nowait_mapper(void *, int64_t, int32_t, void **, void **, int64_t *,
                                           int64_t *, void **, void **, int32_t, void *, int32_t,
                                           void *);

enum { SIZE = 4 << 20, TO = 1 };

static void enter(void) {
  void *data = calloc(SIZE, 1);
  int64_t size = SIZE, type = TO;
  __tgt_target_data_begin_nowait_mapper(0, 0, 1, &data, &data, &size, &type, 0, 0, 0, 0, 0, 0);
  CHECK(PRESENT(data));
}

int main(void) {
#pragma omp target
  ;
  unsetenv("LIBOMP_NUM_HIDDEN_HELPER_THREADS");
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) {
    enter();
#pragma omp task if (0)
    enter();
#pragma omp task
    enter();
#pragma omp taskwait

    // A target task on such a thread may leave its work behind, and is still waited for.
    char *data = calloc(SIZE, 1);
#pragma omp target enter data map(to : data[0:SIZE]) nowait
#pragma omp taskwait
    CHECK(PRESENT(data));
  }
}
