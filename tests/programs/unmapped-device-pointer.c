// `use_device_ptr` of unmapped data gives what the compiler's release expects, even in a program
// that has no target region.
#include "check.h"

int main(void) {
  int x, *p = &x;
#pragma omp target data use_device_ptr(p)
  CHECK(p == (__clang_major__ >= 20 ? &x : NULL));
}
