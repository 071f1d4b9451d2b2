// Each way in which a program relies on a `nowait` kernel to go on in the background.
#include <dirent.h>
#include <unistd.h>

#include "check.h"

static int go, result;

static int count_threads(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/task");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/// The kernel adds one to `result`, once the host has set `go`.
static void start_waiting_kernel(void) {
#pragma omp target map(alloc : go, result) depend(inout : result) nowait
  {
    while (!__atomic_load_n(&go, __ATOMIC_ACQUIRE)) {}
    result += 1;
  }
}

static void set_go(int value) {
  go = value;
#pragma omp target update to(go)
}

static int fetch_result(void) {
#pragma omp target update from(result)
  return result;
}

/// The second kernel must start while the host is at no task scheduling point, and not before the first is over.
static void chain(void) {
  int before = fetch_result();
  set_go(0), start_waiting_kernel();
#pragma omp target map(alloc : result) depend(inout : result) nowait
  result *= 2;
  set_go(1);
  while (fetch_result() != 2 * (before + 1)) CHECK(result == before || result == before + 1);
#pragma omp taskwait
}

int main(int argc, char **argv) {
#pragma omp target enter data map(to : go, result)
  if (!strcmp(argv[1], "copies")) {
    int threads = count_threads();
    result = 7;
#pragma omp target update to(result) depend(inout : result) nowait
#pragma omp taskwait
    CHECK(fetch_result() == 7 && count_threads() == threads);
  } else if (!strcmp(argv[1], "chain")) {
    set_go(1);
    for (int round = 0; round < 100; round++) start_waiting_kernel();
#pragma omp taskwait
    CHECK(fetch_result() == 100);
    chain(), chain();
  } else if (!strcmp(argv[1], "in-team")) {
#pragma omp parallel num_threads(2)
#pragma omp single
    chain();
  } else if (!strcmp(argv[1], "host-task")) {
    // A task of the host's waits for data that comes back late, and a kernel waits for an event that is to come.
    int late = 0, seen = 0;
    omp_event_handle_t event;
#pragma omp target map(alloc : go) map(late) depend(out : late) nowait
    while (!(late = __atomic_load_n(&go, __ATOMIC_ACQUIRE))) {}
#pragma omp task depend(in : late) shared(late, seen)
    seen = late;
    set_go(5);
#pragma omp taskwait
#pragma omp task depend(out : seen) detach(event)
    {}
#pragma omp target map(seen) depend(inout : seen) nowait
    seen *= 2;
    seen += 1, omp_fulfill_event(event);
#pragma omp taskwait
    CHECK(seen == 12);
  } else if (!strcmp(argv[1], "cancelled")) {
    int value = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskgroup
    {
#pragma omp task if (0)
      {
#pragma omp cancel taskgroup
      }
#pragma omp target map(value) nowait
      usleep(50000), value = 1;
    }
    CHECK(!PRESENT(&value));
  } else {
#pragma omp target map(alloc : go) nowait
    {
      while (!__atomic_load_n(&go, __ATOMIC_ACQUIRE)) {}
      abort();
    }
    set_go(1);
#pragma omp taskwait
  }
}
