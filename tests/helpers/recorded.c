// Kernels to record. The first reaches its data in every way; the second cannot be repeated.
#include <omp.h>
#include <unistd.h>

int scale = 1;
const int table[2] = {5, 6};
#pragma omp declare target to(scale, table)

struct List { int *data, *factor; };

int main(void) {
  int data[8] = {1, 2, 3, 4, 5, 6, 7, 8}, offsets[3] = {10, 20, 30}, pid;
  int *scratch = omp_target_alloc(sizeof data, 1);
  struct List list = {data, &scale};
  scale = 3;
#pragma omp target update to(scale) device(0)
#pragma omp target update to(scale) device(1)
  for (int round = 0; round < 2; round++)
#pragma omp target teams distribute parallel for device(1) is_device_ptr(scratch) firstprivate(offsets) \
    map(list, list.data[2:6], list.factor[0:1])
    for (int i = 2; i < 8; i++)
      scratch[i] = list.data[i] = list.data[i] * *list.factor * scale + offsets[i % 3] + table[i % 2] +
                                  omp_get_device_num();
#pragma omp target map(from : pid)
  pid = getpid();
}
