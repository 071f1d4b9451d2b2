// build: --check
#include "case.h"

enum { N = 16 };

// case three_arrays_of_one_directive: leak a
// message: `a`, `b` and `c` are still mapped at exit
// help: map(delete: a[0:
CASE(three_arrays_of_one_directive) {
  static double a[N], b[N], c[N];
#pragma omp target enter data map(to : a, b, c) // <- here
  FIX(PRAGMA(omp target exit data map(delete : a, b, c)))
}

__attribute__((noinline)) static double *allocate(void) {
  double *block = calloc(N, sizeof *block);
#pragma omp target enter data map(to : block[0:N]) // <- in buffers_of_an_allocator
  return block;
}

// case buffers_of_an_allocator: leak block
// note: also mapped in this call
CASE(buffers_of_an_allocator) {
  double *volatile density = allocate();
  double *volatile energy = allocate();
  double *first = density, *second = energy;
  FIX(PRAGMA(omp target exit data map(delete : first[0:N], second[0:N])))
}

// Writes the elements from `first` on, and then copies the first few into the halo at the end.
__attribute__((noinline)) static void reflect(double *u, int first) {
#pragma omp target teams distribute parallel for
  for (int i = first; i < N - 2; i++) u[i] = i;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 2; i++) u[N - 2 + i] = u[i]; // <- in halo_that_nothing_uses
}

// case halo_that_nothing_uses: copy u
// message: the kernel copied
CASE(halo_that_nothing_uses) {
  static double u[N];
  double sum = 0;
#pragma omp target data map(alloc : u)
  {
    reflect(u, 0 BUG(+1));
#pragma omp target map(sum)
    for (int i = 1; i < N - 2; i++) sum += u[i];
  }
  EXPECT(sum == 91);
}

// case copy_that_is_used: uninitialized from
// note: its copy is used here
CASE(copy_that_is_used) {
  static double from[N], to[N];
  double sum = 0;
#pragma omp target data map(BUG(alloc) FIX(to) : from) map(to : to)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) to[i] = from[i]; // <- here
#pragma omp target map(sum)
    for (int i = 0; i < N; i++) sum += to[i];
  }
}

// case copy_that_the_host_reads: uninitialized from
CASE(copy_that_the_host_reads) {
  static double from[N], to[N];
#pragma omp target teams distribute parallel for map(BUG(alloc) FIX(to) : from) map(from : to)
  for (int i = 0; i < N; i++) to[i] = from[i]; // <- here
  volatile double seen = to[3];
}

// case copy_that_is_scaled: uninitialized from
CASE(copy_that_is_scaled) {
  static double from[N], to[N];
#pragma omp target teams distribute parallel for map(BUG(alloc) FIX(to) : from) map(alloc : to)
  for (int i = 0; i < N; i++) to[i] = -from[i]; // <- here
}
