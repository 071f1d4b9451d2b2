// Shared and pinned memory have one address on both sides, and locks nest.
#include "check.h"

void *llvm_omp_target_alloc_shared(size_t, int), *llvm_omp_target_alloc_host(size_t, int);
void *llvm_omp_target_alloc_device(size_t, int), *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_free_shared(void *, int), llvm_omp_target_free_host(void *, int);
void llvm_omp_target_free_device(void *, int), llvm_omp_target_unlock_mem(void *, int);

int main(void) {
  for (int round = 0; round < 3; round++) {
    int *shared = llvm_omp_target_alloc_shared(5000 * sizeof(int), 2);
    int *pinned = llvm_omp_target_alloc_host(sizeof(int), 2);
    int *own = llvm_omp_target_alloc_device(sizeof(int), 2);
    shared[4999] = round, *pinned = 10;
#pragma omp target device(2) is_device_ptr(shared, pinned, own)
    *own = shared[4999] + *pinned, shared[0] = *pinned = *own;
    CHECK(shared[0] == 10 + round && *pinned == 10 + round);
    llvm_omp_target_free_shared(shared, 2), llvm_omp_target_free_host(pinned, 2);
    llvm_omp_target_free_device(own, 2);
  }

  // A large copy has a path of its own. Here its two sides are the same bytes.
  enum { LARGE = 20 << 20 };
  char *large = memset(llvm_omp_target_alloc_shared(LARGE, 0), 7, LARGE);
  CHECK(!omp_target_memcpy(large, large, LARGE, 0, 0, omp_get_initial_device(), 0));
  CHECK(large[0] == 7 && !memcmp(large, large + 1, LARGE - 1));
  llvm_omp_target_free_shared(large, 0);

  int array[100];
  CHECK(llvm_omp_target_lock_mem(array, sizeof array, 0) == array);
  CHECK(llvm_omp_target_lock_mem(array + 10, 4, 0) == array + 10);
  llvm_omp_target_unlock_mem(array, 0), llvm_omp_target_unlock_mem(array + 10, 0);
  CHECK(llvm_omp_target_lock_mem(array + 50, sizeof array, 0) == array + 50);
}
