// One mistake for each name that may be given as the argument.
#include "check.h"
#include <assert.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MISTAKE(name) if (!strcmp(argv[1], name))

static int descend(volatile int depth) {
  volatile char frame[1024];
  return frame[0] = descend(depth + 1) + frame[1];
}

int started;
#pragma omp declare target to(started)

int main(int argc, char **argv) {
  int local[4] = {0}, *heap = calloc(100, sizeof *heap), *on_stack = local, *null = NULL, pid;
#pragma omp target map(from : pid)
  pid = getpid();
  printf("%d %d\n", getpid(), pid), fflush(stdout);

  MISTAKE("write-host-stack")
#pragma omp target // write-host-stack
    on_stack[1] = 1;
  MISTAKE("read-host-from-team")
#pragma omp target parallel num_threads(3) map(tofrom : pid) // read-host-from-team
    if (omp_get_thread_num() == 2) pid = heap[0];
  MISTAKE("null")
#pragma omp target // null
    puts("last words"), *(volatile int *)null = 1;
  MISTAKE("strided-member") {
    static struct { int before, m[4][4]; } s;
#pragma omp target update to(s.m[0:2:2][0:2:2]) // strided-member
  }
  MISTAKE("exit")
#pragma omp target // exit
    exit(0);
  MISTAKE("quick-exit")
#pragma omp target // quick-exit
    _exit(7);
  MISTAKE("assert")
#pragma omp target // assert
    assert(argc == 0);
  MISTAKE("trap")
#pragma omp target // trap
    __builtin_trap();
  MISTAKE("stack-overflow")
#pragma omp target // stack-overflow
    descend(0);
  MISTAKE("killed")
#pragma omp target // killed
    raise(SIGKILL);
  MISTAKE("beside-another")
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
#pragma omp target
      for (started = 1;;) pause();
    } else {
#pragma omp target // beside-another
      for (;;)
        if (*(volatile int *)&started) heap[0]++;
    }

  MISTAKE("write-device") *(volatile int *)omp_target_alloc(4, 1) = 1;
  MISTAKE("read-kernel-allocation") {
#pragma omp target map(from : null)
    null = malloc(4);
    return *(volatile int *)null;
  }
  MISTAKE("map-device-pointer") {
    int *on_device = omp_target_alloc(16, 0);
#pragma omp target enter data map(to : on_device[0:4]) // map-device-pointer
  }
  MISTAKE("map-read-only") {
    char *text = (char *)"constant";
#pragma omp target map(tofrom : text[0:4]) // map-read-only
    text[0]++;
  }
  MISTAKE("map-large-hole") {
    char *large = mmap(0, 32 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(large + (17 << 20), 4096, PROT_NONE);
#pragma omp target enter data map(to : large[0:32 << 20]) // map-large-hole
  }
  MISTAKE("swapped-sides") omp_target_memcpy(omp_target_alloc(4, 0), local, 4, 0, 0, 4, 4);
  MISTAKE("plain-crash") *(volatile int *)null = 1;

  MISTAKE("unknown-device")
#pragma omp target device(9) // unknown-device
    ;
  MISTAKE("negative-length")
#pragma omp target map(heap[0:argc - 3]) // negative-length
    heap[0] = 0;
  MISTAKE("overflow") {
    char *last = (char *)UINTPTR_MAX - 7;
#pragma omp target enter data map(alloc : last[0:64]) // overflow
  }
  MISTAKE("null-section") {
#pragma omp target enter data map(to : null[0:4]) // null-section
  }
  MISTAKE("full") {
#pragma omp target enter data map(to : local) map(alloc : heap[0:1 << 18]) // full
  }
  MISTAKE("overlap")
#pragma omp target data map(to : heap[0:50])
#pragma omp target map(to : heap[40:20]) // overlap
    heap[40] = 0;
  MISTAKE("absent") {
#pragma omp target update from(present : local) // absent
  }
  MISTAKE("forked") {
    int status;
    if (fork() == 0)
#pragma omp target // forked
      ;
    wait(&status);
#pragma omp target
    ;
    abort();
  }

  MISTAKE("routines") {
    int host = omp_get_initial_device();
    size_t shape[] = {4}, volume[] = {3}, offset[] = {SIZE_MAX / 2};
    char *most = omp_target_alloc(1000 << 10, 0);
    CHECK(most && !omp_target_alloc(100 << 10, 0) && !omp_target_alloc(SIZE_MAX, 0) && !omp_target_alloc(1, 9));
    CHECK(omp_target_memcpy(local, heap, 4, 0, 0, host, 0) && omp_target_memcpy(local, most, -1, 0, 0, host, 0));
    CHECK(omp_target_memcpy(most, local, 8, (1000 << 10) - 4, 0, 0, host));
    CHECK(omp_target_memcpy_rect(local, most, 4, 1, volume, offset, offset, shape, shape, host, 0));
    CHECK(omp_target_disassociate_ptr(local, 0) && !memcmp(local, heap, sizeof local));
    omp_target_free(most, 0), omp_target_free(most, 0);
    CHECK(omp_target_alloc(1 << 20, 0));
  }
}
