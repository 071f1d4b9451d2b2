// Overruns an array in a kernel, in surroundings that make it hard to keep the finding.
//
//   surroundings [STEP]...
//
// The steps are carried out in order.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static void offload_correctly(void) {
  int *good = calloc(8, sizeof *good);
#pragma omp target map(good[0:8])
  good[0] = 1;
  free(good);
}

static void overrun(void) {
  // With this alignment the device's copy ends at a guard page, so the store itself faults.
  int *bad = aligned_alloc(4096, 8192);
#pragma omp target map(from : bad[0:1024])
  for (int i = 0; i <= 1024; i++) bad[i] = i; // @overrun
  free(bad);
}

static void crash(void) {
  int *volatile null = 0;
#pragma omp target firstprivate(null)
  *null = 1; // @crash
}

static void use_host_pointer(void) {
  int *unmapped = calloc(8, sizeof *unmapped);
#pragma omp target
  unmapped[0] = 1;
}

static void map_only(void) {
  int data = 0;
#pragma omp target data map(data)
#pragma omp target if (0) map(data)
  data++;
}

// The child carries out the remaining steps, and the parent ignores its status.
static void go_on_in_child(void) {
  if (fork() == 0) return;
  wait(NULL);
  exit(0);
}

static void use_up_descriptors(void) {
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128});
  while (open("/dev/null", O_RDONLY) >= 0) {}
}

static void spin_in_kernel(void) {
  volatile int forever = 1;
  printf("%d\n", getpid());
  fflush(stdout);
#pragma omp target
  while (forever) {}
}

int main(int argc, char **argv) {
#ifdef WITH_MPI
  MPI_Init(&argc, &argv);
#endif
  for (char **step = argv + 1; *step; step++) {
    if (!strcmp(*step, "correct")) offload_correctly();
    else if (!strcmp(*step, "overrun")) overrun();
    else if (!strcmp(*step, "use-up-descriptors")) use_up_descriptors();
    else if (!strcmp(*step, "close-descriptors")) closefrom(STDERR_FILENO + 1);
    else if (!strcmp(*step, "crash")) crash();
    else if (!strcmp(*step, "fork")) go_on_in_child();
    else if (!strcmp(*step, "spin")) spin_in_kernel();
    else if (!strcmp(*step, "print-pid")) printf("%d\n", getpid()), fflush(stdout);
    else if (!strcmp(*step, "linger")) sleep(60);
    else if (!strcmp(*step, "skip-exit")) _exit(0);
    else if (!strcmp(*step, "fail-at-once")) _exit(3);
    else if (!strcmp(*step, "host-fault")) *(volatile int *)8 = 1;
    else if (!strcmp(*step, "host-abort")) abort();
    else if (!strcmp(*step, "use-host-pointer")) use_host_pointer();
    else if (!strcmp(*step, "map-only")) map_only();
    else if (!strcmp(*step, "be-killed")) raise(SIGKILL);
#ifdef WITH_MPI
    else if (!strcmp(*step, "abort")) MPI_Barrier(MPI_COMM_WORLD), MPI_Abort(MPI_COMM_WORLD, 3);
#endif
    else return 2;
  }
  return 0;
}
