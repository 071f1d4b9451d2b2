// expect: use-after-unmap list.items
// A struct stays on the device with a pointer to an array that has left.
#include <stdlib.h>
struct List { int n, *items; };
int main(void) {
  struct List list = {100, calloc(100, sizeof(int))};
  int sum = 0;
#pragma omp target enter data map(to : list)
#pragma omp target enter data map(to : list.items[0:100])
  int *items = list.items;
#ifndef FIXED
#pragma omp target exit data map(delete : items[0:100])
#endif
#pragma omp target map(tofrom : sum)
  for (int i = 0; i < list.n; i++)
    sum += list.items[i]; // <- here
#pragma omp target exit data map(delete : items[0:100], list)
  free(items);
  return sum;
}
