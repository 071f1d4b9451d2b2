// Every way in which a value reaches a kernel.
#include "check.h"

int twice(int value) { return 2 * value + omp_is_initial_device(); }
#pragma omp declare target to(twice) indirect

#define TEN(f, p) f(p##0) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7) f(p##8) f(p##9)
#define HUNDRED(f, p) TEN(f, p##0) TEN(f, p##1) TEN(f, p##2) TEN(f, p##3) TEN(f, p##4) \
  TEN(f, p##5) TEN(f, p##6) TEN(f, p##7) TEN(f, p##8) TEN(f, p##9)
#define ALL(f) HUNDRED(f, 1) HUNDRED(f, 2) HUNDRED(f, 3)
#define DECLARE(n) volatile int source##n = n; long v##n = source##n;
#define MISMATCH(n) + (v##n != n)

int main() {
  float f = 1.5f;
  double d = 2.25;
  long double wide = 3.125L, sum = 0;
  int array[3] = {1, 2, 3};
#pragma omp target firstprivate(f, d, wide, array) map(from : sum)
  sum = f + d + wide + array[2]++;
  CHECK(sum == 9.875L && array[2] == 3 && !PRESENT(array));

  int wrong = -1;
  ALL(DECLARE)
#pragma omp target map(from : wrong)
  wrong = 0 ALL(MISMATCH);
  CHECK(wrong == 0);

  int *pointer = array, *on_device = nullptr;
#pragma omp target data map(tofrom : array) use_device_ptr(pointer)
  {
    on_device = pointer;
#pragma omp target is_device_ptr(on_device)
    on_device[0] = 7;
    CHECK(on_device != array && on_device == omp_get_mapped_ptr(array, 0));
  }
  CHECK(array[0] == 7 && pointer == array);

  auto add = [&array](int at) { array[at] += 10; };
#pragma omp target map(tofrom : array)
  add(1);
  CHECK(array[1] == 12);

  int (*function)(int) = twice;
#pragma omp target map(from : wrong)
  wrong = function(4);
  CHECK(wrong == 8);
}
