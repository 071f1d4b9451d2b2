// Code for NVIDIA's compiler leaves a pointer to mapped data out of a region's clauses.
#include "check.h"

static void fill(double *a, long count) {
#pragma acc parallel loop default(present)
  for (int i = 0; i < count; i++) a[i] = i;
}

int main() {
  double *a = new double[8]();
#pragma acc data copy(a[0:8])
  fill(a, 8);
  CHECK(a[7] == 7);
}
