// expect: uninitialized y|work
// needs: instrumented build
// note: allocated here
// A device-only buffer is scaled by zero in place of being cleared, and zero times NaN is NaN.
#include <omp.h>
static void axpby(int n, double a, double b, double *y) {
#pragma omp target teams distribute parallel for is_device_ptr(y)
  for (int i = 0; i < n; i++)
    y[i] = a * i + b * y[i]; // <- here
}
int main() {
  const int n = 64, device = omp_get_default_device();
  auto *work = static_cast<double *>(omp_target_alloc(n * sizeof(double), device));
#ifdef FIXED
#pragma omp target teams distribute parallel for is_device_ptr(work)
  for (int i = 0; i < n; i++) work[i] = 0;
#endif
  axpby(n, 2, 0, work);
  double result[n];
  omp_target_memcpy(result, work, sizeof result, 0, 0, omp_get_initial_device(), device);
  omp_target_free(work, device);
  return result[n - 1] != 2 * (n - 1);
}
