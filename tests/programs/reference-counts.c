// Data goes in with the first reference and comes back with the last, unless `always` says more.
// reads on purpose: stale-device stale-host
#include "check.h"

static int on_device(int *a) {
  int value;
#pragma omp target map(present, alloc : a[0:1]) map(from : value)
  value = a[0]++;
  return value;
}

int main(void) {
  int a[4] = {1};
#pragma omp target enter data map(to : a)
  a[0] = 10;
#pragma omp target enter data map(to : a[0:2])
  CHECK(on_device(a) == 1);
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 10 && PRESENT(a));
#pragma omp target data map(always, tofrom : a)
  CHECK(on_device(a) == 10);
  CHECK(a[0] == 11 && on_device(a) == 11);
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 12 && !PRESENT(a));

  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : a)
  }
#pragma omp target data map(ompx_hold, tofrom : a)
  {
#pragma omp target exit data map(delete : a)
    CHECK(on_device(a) == 12);
  }
  CHECK(a[0] == 13 && !PRESENT(a));

  // Absent data is passed over.
#pragma omp target update from(a)
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 13);

  // Two names for the same bytes: the order of the clauses does not matter.
  int *p = a, *q = a;
#pragma omp target map(from : p[0:4]) map(to : q[0:4])
  p[1] = q[0];
  CHECK(a[1] == 13 && !PRESENT(a));
}
