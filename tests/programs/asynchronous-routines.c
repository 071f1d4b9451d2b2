// The `_async` routines are tasks: dependences and `taskwait` order them.
#include "check.h"
#include <unistd.h>

void *omp_target_memset_async(void *, int, size_t, int, int, omp_depend_t *);

int main(void) {
  int host = omp_get_initial_device(), source[2][4] = {0}, back[2][4] = {0};
  int *memory = omp_target_alloc(sizeof source, 1);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : source)
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : source) shared(source)
    usleep(20000), source[0][1] = 7, source[1][2] = 8;
    CHECK(!omp_target_memcpy_async(memory, source, sizeof source, 0, 0, 1, host, 1, &order));
    omp_target_memset_async(memory + 5, 0xFF, sizeof(int), 1, 1, &order);
    size_t volume[] = {2, 2}, corner[] = {0, 1}, extents[] = {2, 4};
    CHECK(!omp_target_memcpy_rect_async(back, memory, sizeof(int), 2, volume, corner, corner, extents,
                                        extents, host, 1, 1, &order));
    // The lists are not needed after the call.
    volume[0] = corner[1] = 0;
#pragma omp taskwait
  }
  CHECK(!memcmp(back, (int[2][4]){{0, 7, 0, 0}, {0, -1, 8, 0}}, sizeof back));
  CHECK(omp_target_memcpy_rect_async(0, 0, 0, 0, 0, 0, 0, 0, 0, 1, host, 0, 0) >= 3);
}
