// Workloads for the cost of checking. Each prints the seconds of one round, or its memory.
#include <omp.h>
#include <signal.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

enum { W = 1024 };

static void require(bool condition) {
  if (!condition) abort();
}

// What a process alone has, and its share of what it has in common with others.
static long memory() {
  char text[4096] = {};
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  fread(text, 1, sizeof text - 1, file);
  fclose(file);
  return atol(__builtin_strstr(text, "Pss:") + 4);
}

struct Grid {
  double *cells;
  double &operator()(int i, int j) const { return cells[i * W + j]; }
};

template <class F> static void for_inner_cells(int i, F visit) {
  for (int j = 1; j < W - 1; j++) visit(i, j);
}

static void sweep_in_c(const double *from, double *to) {
#pragma omp target teams distribute parallel for
  for (int i = 1; i < W - 1; i++)
    for (int j = 1; j < W - 1; j++)
      to[i * W + j] = (from[(i - 1) * W + j] + from[(i + 1) * W + j] + from[i * W + j - 1] + from[i * W + j + 1]) / 4;
}

static void sweep_in_cxx(const double *from, double *to) {
#pragma omp target teams distribute parallel for
  for (int row = 1; row < W - 1; row++) {
    Grid u{const_cast<double *>(from)}, v{to};
    for_inner_cells(row, [&](int i, int j) { v(i, j) = (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) / 4; });
  }
}

static double stencil(void (*sweep)(const double *, double *), int steps) {
  std::vector<double> first(W * W), second(W * W);
  double *u = first.data(), *v = second.data();
  for (int j = 0; j < W; j++) u[j] = v[j] = 1;
  double start = omp_get_wtime();
#pragma omp target data map(tofrom : u[0:W * W], v[0:W * W])
  for (int step = 0; step < steps; step++) step % 2 ? sweep(v, u) : sweep(u, v);
  double seconds = (omp_get_wtime() - start) / steps;
  require(u[W + W / 2] > 0.5);
  return seconds;
}

// 8 MiB go there and back for each small kernel, and the host reads them all.
static double transfers(int rounds) {
  std::vector<double> storage(W * W);
  double *u = storage.data(), sum = 0, start = omp_get_wtime();
  for (int round = 0; round < rounds; round++) {
#pragma omp target map(tofrom : u[0:W * W])
    for (int i = 0; i < W * W; i += W) u[i]++;
    for (double value : storage) sum += value;
  }
  require(sum == W * rounds * (rounds + 1) / 2);
  return (omp_get_wtime() - start) / rounds;
}

// A region that changes one scalar.
static double launch(int rounds) {
  int count = 0;
  double start = omp_get_wtime();
  for (int round = 0; round < rounds; round++) {
#pragma omp target map(tofrom : count)
    count++;
  }
  require(count == rounds);
  return (omp_get_wtime() - start) / rounds;
}

// The host changes one element of a resident array, and sends it.
static double update(int rounds) {
  std::vector<double> storage(W * W);
  double *u = storage.data(), seconds;
#pragma omp target data map(to : u[0:W * W])
  {
    double start = omp_get_wtime();
    for (int round = 0; round < rounds; round++) {
      u[round] = round;
#pragma omp target update to(u[round:1])
    }
    seconds = omp_get_wtime() - start;
  }
  return seconds / rounds;
}

// Not an offload: the system calls that a check cannot do without. For each directive it asks about two signals'
// handlers. A region's buffer is also opened between its guard pages, and closed again.
static double system_calls(int rounds, bool has_buffer) {
  char *pages = (char *)mmap(0, 3 * 4096, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), *page = pages + 4096;
  struct sigaction action;
  double start = omp_get_wtime();
  for (int round = 0; round < rounds; round++) {
    require(!sigaction(SIGSEGV, 0, &action) && !sigaction(SIGBUS, 0, &action));
    if (!has_buffer) continue;
    require(!mprotect(page, 4096, PROT_READ | PROT_WRITE));
    ++*(volatile char *)page;
    require(!mprotect(page, 4096, PROT_NONE));
  }
  return (omp_get_wtime() - start) / rounds;
}

// The KiB that both sides take for 256 MiB that a kernel has changed and the host has read.
static double footprint() {
  long n = 32 << 20, on_device = 0, total = 0;
  std::vector<double> storage(n);
  double *u = storage.data();
#pragma omp target data map(to : u[0:n])
  {
#pragma omp target map(from : on_device)
    {
      for (long i = 0; i < n; i++) u[i] = 1;
      on_device = memory();
    }
#pragma omp target update from(u[0:n])
    for (double value : storage) total += value;
    require(total == n);
    total = on_device + memory();
  }
  return total;
}

int main(int, char **argv) {
  std::string name = argv[1];
  int rounds = atoi(argv[2]);
#pragma omp target
  {}
  printf("%g\n", name == "stencil"        ? stencil(sweep_in_c, rounds)
                 : name == "stencil-c++"  ? stencil(sweep_in_cxx, rounds)
                 : name == "transfers"    ? transfers(rounds / 5)
                 : name == "launch"       ? launch(100 * rounds)
                 : name == "update"       ? update(100 * rounds)
                 : name == "launch-calls" ? system_calls(100 * rounds, true)
                 : name == "update-calls" ? system_calls(100 * rounds, false)
                                          : footprint());
}
