// A routine links even if the compiler's own libomptarget lacks it.
#include "check.h"

int omp_target_is_accessible(const void *, size_t, int);

int main(void) {
  int n = 0;
  CHECK(omp_target_is_accessible(&n, sizeof n, omp_get_initial_device()));
  // A device has memory of its own.
  CHECK(!omp_target_is_accessible(&n, sizeof n, 0));
}
