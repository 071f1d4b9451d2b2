// build: --check
#include "case.h"
#include <signal.h>
#include <sys/random.h>

double sum_of(const double *values, long count);
void fill(double *values, long count);
long save(int file, const void *bytes, long len), load(int file, void *bytes, long len);

enum { N = 4096 };

// Leaves the host with old values in the second half of `u`, unless the map's type is `tofrom`.
#define CHANGE(u, type)                  \
  double *u = calloc(N, sizeof *u);      \
  PRAGMA(omp target map(type : u[0:N]))  \
  for (int i = N / 2; i < N; i++) u[i] = 2

// case summed: stale-host u
// options: --protect-pages
CASE(summed) {
  CHANGE(u, BUG(to) FIX(tofrom));
  volatile double sum = sum_of(u, N); // <- here
  EXPECT(sum == N);
  free(u);
}

// case saved: stale-host u
// options: --protect-pages
CASE(saved) {
  CHANGE(u, BUG(to) FIX(tofrom));
  volatile long len = save(fileno(tmpfile()), u, N * sizeof *u); // <- here
  EXPECT(len == N * sizeof *u);
  free(u);
}

// case stale_pages_that_are_not_read: clean
// options: --protect-pages
CASE(stale_pages_that_are_not_read) {
  CHANGE(filled, to);
  CHANGE(loaded, to);
  CHANGE(moved, to);
  int file = fileno(tmpfile());
  EXPECT(sum_of(filled, N / 2) == 0 && save(file, moved, N / 2 * sizeof *moved) == N / 2 * sizeof *moved);
  fill(filled, N);
  EXPECT(save(file, filled, N * sizeof *filled) == N * sizeof *filled);
  EXPECT(load(file, loaded, N * sizeof *loaded) == N * sizeof *loaded && sum_of(loaded, N) == N);
  free(filled), free(loaded), free(realloc(moved, 2 * N * sizeof *moved));
}

// case system_calls_and_signals: clean
// options: --protect-pages
CASE(system_calls_and_signals) {
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, 0);
  CHANGE(blocked, to);
  fill(blocked, N);
  CHANGE(random, to);
  EXPECT(getrandom(&random[N - 1024], 256, 0) == 256);
  CHANGE(handled, to);
  signal(SIGSEGV, exit);
  fill(handled, N);
}
