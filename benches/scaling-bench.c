// `scaling-bench WORKLOAD N` prints one figure, and exits with 0 only if the data came back right.
// With no arguments it runs one region.
// The same binary runs on any libomptarget.
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(c) ((c) ? (void)0 : (fprintf(stderr, "wrong result: %s\n", #c), exit(1)))

static double *ones(long count) {
  double *values = malloc(count * sizeof *values);
  for (long i = 0; i < count; i++) values[i] = 1;
  return values;
}

// The bytes of one line of a process's status.
static double resident(int process, const char *field) {
  char text[256];
  snprintf(text, sizeof text, "/proc/%d/status", process);
  FILE *status = fopen(text, "r");
  while (fgets(text, sizeof text, status) && strncmp(text, field, strlen(field))) {}
  fclose(status);
  return 1024 * atof(text + strlen(field));
}

enum { SMALL = 64 };

// Not an offload: seconds for two processes to pass a number there and back, a cache line each way. With
// `has_arrays` they also make the copies of `small_maps`, and run its loop. On one core they yield as they wait.
static double exchange(long rounds, int has_arrays) {
  struct { _Alignas(1024) atomic_long ping; _Alignas(1024) atomic_long pong; _Alignas(1024) double arrays[3][SMALL]; } *shared;
  shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  double *own = ones(3 * SMALL), start = omp_get_wtime();
  int yields = omp_get_num_procs() == 1, is_child = fork() == 0;
  for (long i = 1; i <= rounds; i++) {
    if (!is_child) {
      if (i == 2) start = omp_get_wtime();
      if (has_arrays) memcpy(shared->arrays, own, sizeof shared->arrays);
      atomic_store_explicit(&shared->ping, i, memory_order_release);
    }
    while (atomic_load(is_child ? &shared->ping : &shared->pong) != i) yields ? (void)sched_yield() : __builtin_ia32_pause();
    if (is_child) {
      for (int j = 0; has_arrays && j < SMALL; j++) shared->arrays[0][j] += shared->arrays[1][j] + shared->arrays[2][j];
      atomic_store_explicit(&shared->pong, i, memory_order_release);
    } else if (has_arrays) {
      memcpy(own, shared->arrays[0], sizeof shared->arrays[0]);
    }
  }
  if (is_child) _exit(0);
  double seconds = omp_get_wtime() - start;
  wait(0);
  REQUIRE(own[SMALL - 1] == 1 + 2 * rounds * has_arrays);
  return seconds / (rounds - 1);
}

static double ping_pong(long rounds) { return exchange(rounds, 0); }

static double bare_small_maps(long rounds) { return exchange(rounds, 1); }

// Seconds for each empty region, while that many threads launch them.
static double launch(long threads) {
  enum { ROUNDS = 80000 };
  double start = omp_get_wtime();
#pragma omp parallel for num_threads(threads)
  for (int i = 0; i < ROUNDS; i++) {
#pragma omp target
    __asm__ volatile("");
  }
  return (omp_get_wtime() - start) / ROUNDS;
}

// Likewise, for a region with three arrays of 512 bytes.
static double small_maps(long threads) {
  enum { ROUNDS = 40000, LEN = SMALL };
  double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
  {
    double *a = ones(LEN), *b = ones(LEN), *sum = ones(LEN);
    for (int i = 0; i < ROUNDS / threads; i++) {
#pragma omp target map(to : a[0:LEN], b[0:LEN]) map(tofrom : sum[0:LEN])
      for (int j = 0; j < LEN; j++) sum[j] += a[j] + b[j];
    }
    REQUIRE(sum[LEN - 1] == 1 + 2 * (ROUNDS / threads));
  }
  return (omp_get_wtime() - start) / ROUNDS;
}

// Maps each of the array's elements apart, in a scattered order.
static void enter_each(double *values, long count) {
  for (long i = 0; i < count; i++) {
    double *one = values + i * 7919 % count;
#pragma omp target enter data map(to : one[0:1])
  }
}

// Seconds to enter and leave each of that many mappings.
static double mappings(long count) {
  double *values = ones(count), start = omp_get_wtime();
  enter_each(values, count);
  memset(values, 0, count * sizeof *values);
  for (double *one = values; one < values + count; one++) {
#pragma omp target exit data map(from : one[0:1])
  }
  REQUIRE(values[count / 2] == 1);
  return (omp_get_wtime() - start) / count;
}

// The host's private bytes for each of that many mappings.
static double bookkeeping(long count) {
  double *values = ones(count), before = resident(getpid(), "RssAnon:");
  enter_each(values, count);
  return (resident(getpid(), "RssAnon:") - before) / count;
}

typedef struct { double *values; } row_t;
#pragma omp declare mapper(row_t row) map(row, row.values[0:16])

// Seconds for each of that many rows, in a deep copy.
static double rows(long count) {
  enum { ROUNDS = 10 };
  row_t *all = malloc(count * sizeof *all);
  for (long i = 0; i < count; i++) all[i].values = ones(16);
  double start = omp_get_wtime();
  for (int round = 0; round < ROUNDS; round++) {
#pragma omp target map(tofrom : all[0:count])
    for (long i = 0; i < count; i++) all[i].values[1]++;
  }
  REQUIRE(all[count - 1].values[1] == 1 + ROUNDS);
  return (omp_get_wtime() - start) / ROUNDS / count;
}

// Seconds for each of that many bytes to go there and back, once their pages are in use.
static double bytes(long count) {
  enum { ROUNDS = 6 };
  long len = count / sizeof(double);
  double *values = ones(len), start = 0;
  for (int round = 0; round <= ROUNDS; round++) {
    if (round == 1) start = omp_get_wtime();
#pragma omp target map(tofrom : values[0:len])
    values[len - 1]++;
  }
  REQUIRE(values[len - 1] == 2 + ROUNDS && values[len / 2] == 1);
  return (omp_get_wtime() - start) / ROUNDS / count;
}

// Not an offload: the two copies of `bytes`.
static double plain_copy(long count) {
  enum { ROUNDS = 6 };
  double *here = ones(count / sizeof(double)), *there = ones(count / sizeof(double));
  void *(*volatile copy)(void *, const void *, size_t) = memcpy;
  double start = omp_get_wtime();
  for (int round = 0; round < ROUNDS; round++) copy(there, here, count), copy(here, there, count);
  return (omp_get_wtime() - start) / ROUNDS / count;
}

// The bytes that the device holds, five seconds after it has used and released that many.
static double idle(long count) {
  int device;
  char *values = calloc(count, 1);
#pragma omp target map(alloc : values[0:count]) map(from : device)
  memset(values, 1, count), device = getpid();
  sleep(5);
  return resident(device, "VmRSS:");
}

static const struct { const char *name; double (*run)(long); } workloads[] = {
    {"ping-pong", ping_pong}, {"launch", launch},           {"small-maps", small_maps},
    {"mappings", mappings},   {"bookkeeping", bookkeeping}, {"rows", rows},
    {"bytes", bytes},         {"memcpy", plain_copy},       {"idle", idle},
    {"bare-small-maps", bare_small_maps},
};

int main(int argc, char **argv) {
  int is_on_host = 1;
#pragma omp target map(from : is_on_host)
  is_on_host = omp_is_initial_device();
  REQUIRE(!is_on_host);
  if (argc == 1) return 0;
  for (size_t i = 0; argc == 3 && i < sizeof workloads / sizeof *workloads; i++)
    if (!strcmp(argv[1], workloads[i].name))
      return printf("%.4g\n", workloads[i].run(atol(argv[2]))) < 0;
  fprintf(stderr, "usage: scaling-bench WORKLOAD N\n");
  return 2;
}
