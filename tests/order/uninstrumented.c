// Stands for a library such as BLAS or HDF5.
#include <unistd.h>

double sum_of(const double *values, long count) {
  double sum = 0;
  for (long i = 0; i < count; i++) sum += values[i];
  return sum;
}

void fill(double *values, long count) {
  for (long i = 0; i < count; i++) values[i] = 1;
}

long save(int file, const void *bytes, long len) { return pwrite(file, bytes, len, 0); }

long load(int file, void *bytes, long len) { return pread(file, bytes, len, 0); }
