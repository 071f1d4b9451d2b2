// Programs with known traffic. The argument chooses one, and each `// @name` marks a line.
#include <omp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 1024 };
static double a[N], b[N], c[N];

static void *tidy(void *own) {
  double *v = own;
#pragma omp target data map(to : v[0:N]) // @data
  {
    for (int round = 0; round < 5; round++) {
#pragma omp target // @kernel
      for (int i = 0; i < N; i++) v[i] += 1;
    }
#pragma omp target update from(v[0:N / 2]) // @update
  }
  return NULL;
}

static void wasteful(void) {
  for (int round = 0; round < 4; round++) {
#pragma omp target map(to : a) map(tofrom : b, c) // @loop
    for (int i = 0; i < N; i++) c[i] += a[i] + b[i] + 1;
  }
#pragma omp target enter data map(alloc : c)
#pragma omp target
  for (int i = 0; i < N; i++) c[i] = i;
#pragma omp target update from(c) // @fetch
#pragma omp target update from(c) // @refetch
#pragma omp target exit data map(delete : c)
}

// Each copy differs from the last in one byte, and the routines reuse their buffers.
static void frugal(void) {
#pragma omp target data map(alloc : a)
  for (int round = 0; round < 200; round++) {
    ((char *)a)[round * 41]++;
#pragma omp target update to(a)
  }
  char *first = omp_target_alloc(sizeof a, 0), *second = omp_target_alloc(sizeof a, 0);
  omp_target_memcpy(first, b, sizeof b, 0, 0, 0, omp_get_initial_device());
  omp_target_memcpy(second, b, sizeof b, 0, 0, 0, omp_get_initial_device());
  // These stay on the device.
  omp_target_memcpy(second, first, sizeof b, 0, 0, 0, 0);
  omp_target_memset(second, 1, sizeof b, 0);
  omp_target_free(first, 0), omp_target_free(second, 0);
}

static void launch(long count) {
  while (count--) {
#pragma omp target
    __asm__ volatile("");
  }
}

static void marked_up(void) {
  for (int round = 0; round < 3; round++) {
#line 7 "</title><script>document.title='run'</script>&amp;\"\033[31m.c"
#pragma omp target map(to : a[0:sizeof "<img src=x><b>bold</b>" * 8])
    a[0] = 1;
  }
}

// The peak would depend on whether the profiler has happened to save its account during the run.
static void print_heap_in_use(void) {
  struct mallinfo2 heap = mallinfo2();
  printf("%zu\n", (heap.uordblks + heap.hblkhd) >> 10);
}

int main(int argc, char **argv) {
  const char *name = argv[1];
  pthread_t other;
  if (!strcmp(name, "tidy")) tidy(a);
  if (!strcmp(name, "wasteful")) wasteful();
  if (!strcmp(name, "frugal")) frugal();
  if (!strcmp(name, "marked-up")) marked_up();
  if (!strcmp(name, "launch")) launch(atol(argv[2])), print_heap_in_use();
  if (!strcmp(name, "threads")) pthread_create(&other, NULL, tidy, b), tidy(a), pthread_join(other, NULL);
  if (!strcmp(name, "killed")) tidy(a), raise(SIGKILL);
  if (!strcmp(name, "skips-exit")) tidy(a), _exit(0);
  if (!strcmp(name, "forks")) {
    tidy(a);
    if (fork() == 0) exit(0);
    wait(NULL), tidy(b);
  }
  return argc > 2 && !strcmp(argv[2], "fails") ? 3 : 0;
}
