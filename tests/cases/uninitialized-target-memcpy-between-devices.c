// expect: uninitialized -
// needs: instrumented build
// A column goes from one device to another, and nothing has written its last element.
#include <omp.h>
int main(void) {
  int *from = omp_target_alloc(16 * sizeof *from, 0), *to = omp_target_alloc(16 * sizeof *to, 1), sum = 0;
#ifdef FIXED
  int rows = 4;
#else
  int rows = 3;
#endif
#pragma omp target is_device_ptr(from)
  for (int i = 0; i < 4 * rows; i++) from[i] = i;
#pragma omp target device(1) is_device_ptr(to)
  for (int i = 0; i < 16; i++) to[i] = 0;
  size_t column[] = {4, 1}, corner[] = {0, 2}, whole[] = {4, 4};
  omp_target_memcpy_rect(to, from, sizeof *to, 2, column, corner, corner, whole, whole, 1, 0);
#pragma omp target device(1) is_device_ptr(to) map(tofrom : sum)
  for (int i = 0; i < 16; i++) sum += to[i]; // <- here
  omp_target_free(from, 0);
  omp_target_free(to, 1);
  return sum != 2 + 6 + 10 + 14;
}
