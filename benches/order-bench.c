// Workloads for the cost of finding races and missing waits: order-bench WORKLOAD COUNT
// Each prints its processor time in seconds, and the peak memory of the host and of the device in MiB.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { W = 1024 };

#pragma omp declare target
typedef struct { double seconds, mebibytes; int process; } Usage;

static Usage usage(void) {
  struct rusage own;
  getrusage(RUSAGE_SELF, &own);
  double micros = own.ru_utime.tv_usec + own.ru_stime.tv_usec;
  return (Usage){own.ru_utime.tv_sec + own.ru_stime.tv_sec + micros / 1e6, own.ru_maxrss / 1024.0, getpid()};
}
#pragma omp end declare target

// Sweeps a grid with `rows` rows. Its iterations are the rows, or with `is_flat` the points.
static void stencil(int rounds, long rows, int is_flat) {
  double *u = calloc(rows * W, sizeof *u), *v = calloc(rows * W, sizeof *v);
  for (int j = 0; j < W; j++) u[j] = v[j] = 1;
#pragma omp target data map(tofrom : u[0:rows * W], v[0:rows * W])
  for (int s = 0; s < rounds; s++) {
    double *from = s % 2 ? v : u, *to = s % 2 ? u : v;
#define POINT \
  to[i * W + j] = (from[(i - 1) * W + j] + from[(i + 1) * W + j] + from[i * W + j - 1] + from[i * W + j + 1]) / 4
    if (is_flat) {
#pragma omp target teams distribute parallel for collapse(2)
      for (long i = 1; i < rows - 1; i++)
        for (long j = 1; j < W - 1; j++) POINT;
    } else {
#pragma omp target teams distribute parallel for
      for (long i = 1; i < rows - 1; i++)
        for (long j = 1; j < W - 1; j++) POINT;
    }
  }
  if (!(u[W + W / 2] > 0 && u[W + W / 2] < 1)) abort();
}

// Two chains of small kernels, with no wait until the end unless `wait_every` says so.
static void chains(int count, int wait_every) {
  long sums[2] = {0};
#pragma omp target data map(sums)
  {
    for (int i = 0; i < count; i++) {
      long *sum = &sums[i % 2];
#pragma omp target nowait depend(inout : sum[0])
      ++*sum;
      if (wait_every && i % wait_every == 0) {
#pragma omp taskwait
      }
    }
#pragma omp taskwait
  }
  if (sums[0] + sums[1] != count) abort();
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  int number = atoi(arguments[2]);
  if (!strcmp(arguments[1], "stencil")) stencil(number, W, 0);
  else if (!strcmp(arguments[1], "points")) stencil(number, W, 1);
  else if (!strcmp(arguments[1], "rows")) stencil(4, number, 1);
  else if (!strcmp(arguments[1], "chains")) chains(number, 0);
  else if (!strcmp(arguments[1], "waits")) chains(number, 100);
  else return 2;
  Usage device;
#pragma omp target map(from : device)
  device = usage();
  Usage host = usage();
  double seconds = host.seconds + (device.process == host.process ? 0 : device.seconds);
  printf("%f\n%f\n%f\n", seconds, host.mebibytes, device.mebibytes);
}
