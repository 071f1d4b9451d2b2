// build: --check
#include "case.h"
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { N = 64 };

// case kernel_after_kernel: missing-wait u
// message: the kernel read `u[0]`, but nothing waits for an earlier kernel that writes it
// help: add `#pragma omp taskwait` before this target region, or `depend(inout: u)` to both directives
// note: the earlier write
CASE(kernel_after_kernel) {
  int u[N] = {0}, v[N];
#pragma omp target data map(to : u) map(from : v)
  {
#pragma omp target nowait FIX(depend(inout : u))
    for (int i = 0; i < N; i++) u[i] = i;
    usleep(20000);
#pragma omp target nowait FIX(depend(inout : u))
    for (int i = 0; i < N; i++) v[i] = u[i]; // <- here
#pragma omp taskwait
  }
  EXPECT(v[N - 1] == N - 1);
}

// case overwrite_of_what_is_read: missing-wait u
// message: an earlier kernel that reads it
CASE(overwrite_of_what_is_read) {
  int u[N] = {1}, v[N];
#pragma omp target data map(to : u) map(from : v)
  {
#pragma omp target nowait depend(in : u)
    for (int i = 0; i < N; i++) v[i] = u[i];
#pragma omp target teams distribute parallel for nowait BUG(depend(in : u)) FIX(depend(out : u))
    for (int i = 0; i < N; i++) u[i] = 2; // <- here
#pragma omp taskwait
  }
  EXPECT(v[0] == 1);
}

// case regions_with_their_own_maps: missing-wait u
CASE(regions_with_their_own_maps) {
  int u[N] = {0}, v[N];
#pragma omp target nowait map(from : u) depend(out : u)
  for (int i = 0; i < N; i++) u[i] = i;
#pragma omp target nowait map(to : u) map(from : v) FIX(depend(in : u))
  for (int i = 0; i < N; i++) v[i] = u[i]; // <- here
#pragma omp taskwait
  EXPECT(v[N - 1] == N - 1);
}

// case host_reads_result: missing-wait u
// help: add `#pragma omp taskwait` before this line
CASE(host_reads_result) {
  int u[N] = {0};
#pragma omp target nowait map(from : u)
  for (int i = 0; i < N; i++) u[i] = i;
  FIX(PRAGMA(omp taskwait))
  volatile int last = u[N - 1]; // <- here
#pragma omp taskwait
  EXPECT(last == N - 1);
}

// case host_changes_input: missing-wait u
// message: the host wrote to `u[3]`, but nothing waits for an earlier copy of it to the device
CASE(host_changes_input) {
  int u[N] = {0}, v[N], sum = 0;
#pragma omp target nowait map(to : u) map(from : v)
  for (int i = 0; i < N; i++) v[i] = u[i];
  for (int round = 0; round < 200; round++)
    for (int i = 0; i < N; i++) sum += u[i];
  FIX(PRAGMA(omp taskwait))
  u[3] = 1; // <- here
#pragma omp taskwait
  EXPECT(v[3] == 0 && sum == 0);
}

// case host_frees_input: missing-wait u
// message: the host freed
CASE(host_frees_input) {
  int *u = calloc(N, sizeof *u), v[N];
#pragma omp target nowait map(to : u[0:N]) map(from : v)
  for (int i = 0; i < N; i++) v[i] = u[i];
  FIX(PRAGMA(omp taskwait))
  free(u); // <- here
#pragma omp taskwait
}

// case update_after_kernel: missing-wait u
// plain: seen
CASE(update_after_kernel) {
  int u[N] = {0};
#pragma omp target data map(to : u)
  {
#pragma omp target nowait depend(out : u)
    for (int i = 0; i < N; i++) u[i] = i;
#pragma omp target update from(u) FIX(depend(in : u)) // <- here
#pragma omp taskwait
  }
  EXPECT(u[N - 1] == N - 1);
}

// case update_after_update: missing-wait u
// plain: seen
CASE(update_after_update) {
  int u[N] = {0};
#pragma omp target data map(alloc : u)
  {
#pragma omp target update to(u) nowait FIX(depend(out : u))
#pragma omp target update from(u) FIX(depend(in : u)) // <- here
#pragma omp taskwait
  }
}

// case kernel_after_update: missing-wait u
CASE(kernel_after_update) {
  int u[N] = {7}, first = 0;
#pragma omp target data map(alloc : u)
  {
#pragma omp target update to(u) nowait depend(out : u)
#pragma omp target map(from : first) FIX(depend(in : u))
    first = u[0]; // <- here
#pragma omp taskwait
  }
  EXPECT(first == 7);
}

// case kernel_after_entry: missing-wait u
CASE(kernel_after_entry) {
  int *u = calloc(N, sizeof *u), first = 1;
#pragma omp target enter data map(to : u[0:N]) nowait depend(out : u)
#pragma omp target map(from : first) FIX(depend(in : u))
  first = u[0]; // <- here
#pragma omp taskwait
#pragma omp target exit data map(delete : u[0:N])
  EXPECT(first == 0);
  free(u);
}

// case region_ends_early: missing-wait u
// plain: seen
// help: before the data region ends
CASE(region_ends_early) {
  int u[N] = {0};
#pragma omp target data map(from : u) // <- here
  {
#pragma omp target nowait
    for (int i = 0; i < N; i++) u[i] = i;
    FIX(PRAGMA(omp taskwait))
  }
#pragma omp taskwait
  EXPECT(u[N - 1] == N - 1);
}

// case unmapped_while_read: missing-wait u
// message: was unmapped
CASE(unmapped_while_read) {
  int *u = calloc(N, sizeof *u), v[N];
#pragma omp target enter data map(to : u[0:N])
#pragma omp target nowait map(from : v) depend(in : u)
  for (int i = 0; i < N; i++) v[i] = u[i];
#pragma omp target exit data map(release : u[0:N]) FIX(depend(out : u)) // <- here
#pragma omp taskwait
  free(u);
}

int counter;
#pragma omp declare target(counter)

// case declared_global: missing-wait counter
CASE(declared_global) {
#pragma omp target nowait FIX(depend(out : counter))
  counter = 1;
#pragma omp target nowait FIX(depend(out : counter))
  counter = 2; // <- here
#pragma omp taskwait
}

// case two_devices: missing-wait u
// plain: seen
CASE(two_devices) {
  int u[N] = {0};
  for (int half = 0; half < 2; half++)
#pragma omp target nowait device(half) BUG(map(u)) FIX(map(u[half * N / 2:N / 2])) // <- here
    for (int i = 0; i < N / 2; i++) u[half * N / 2 + i] = 1;
#pragma omp taskwait
  EXPECT(u[0] + u[N - 1] == 2);
}

// case grandchild: missing-wait u
// help: another thread or task
CASE(grandchild) {
  int u[N] = {0};
  FIX(PRAGMA(omp taskgroup))
  {
#pragma omp task shared(u)
#pragma omp target nowait
    for (int i = 0; i < N; i++) u[i] = i;
#pragma omp taskwait
  }
  volatile int last = u[N - 1]; // <- here
#pragma omp barrier
  EXPECT(last == N - 1);
}

// case older_than_the_group: missing-wait u
CASE(older_than_the_group) {
  int u[N] = {0}, v[N];
  BUG(PRAGMA(omp target nowait) u[0] = 1;)
#pragma omp taskgroup
  {
    FIX(PRAGMA(omp target nowait) u[0] = 1;)
#pragma omp target nowait map(from : v)
    v[0] = 1;
  }
  volatile int first = u[0]; // <- here
#pragma omp taskwait
  EXPECT(first == 1);
}

// case wait_for_another_item: missing-wait v
CASE(wait_for_another_item) {
  int u = 0, v = 0;
#pragma omp target nowait map(u) depend(out : u)
  u = 1;
#pragma omp target nowait map(v) depend(out : v)
  v = 1;
#pragma omp taskwait depend(in : u) FIX(depend(in : v))
  volatile int first = u;
  volatile int second = v; // <- here
#pragma omp taskwait
  EXPECT(first + second == 2);
}

// case host_task_reads_result: missing-wait u
CASE(host_task_reads_result) {
  int u[N] = {0}, last = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp target nowait map(from : u) depend(out : u)
    for (int i = 0; i < N; i++) u[i] = i;
#pragma omp task FIX(depend(in : u))
    last = u[N - 1]; // <- here
  }
  EXPECT(last == N - 1);
}

// case host_task_makes_input: missing-wait u
CASE(host_task_makes_input) {
  int u[N] = {0};
#pragma omp target data map(to : u)
  {
#pragma omp task shared(u) depend(out : u)
    u[0] = 1;
#pragma omp target update to(u) nowait FIX(depend(in : u)) // <- here
#pragma omp taskwait
  }
}

// case threads_without_barrier: missing-wait u
CASE(threads_without_barrier) {
  int u[N] = {0};
#pragma omp target data map(u)
#pragma omp parallel num_threads(2)
  for (int turn = 0; turn < 2; turn++) {
    if (turn == omp_get_thread_num()) {
#pragma omp target
      for (int i = 0; i < N; i++) u[i]++; // <- here
    }
    FIX(PRAGMA(omp barrier))
  }
  EXPECT(u[0] == 2);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *add_one(void *data) {
  int *u = data;
  FIX(pthread_mutex_lock(&mutex));
#pragma omp target
  for (int i = 0; i < N; i++) u[i]++; // <- in threads_without_lock
  FIX(pthread_mutex_unlock(&mutex));
  return NULL;
}

// case threads_without_lock: missing-wait u
CASE(threads_without_lock) {
  int u[N] = {0};
  pthread_t threads[2];
#pragma omp target data map(u)
  {
    for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, add_one, u);
    for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
  }
  EXPECT(u[0] == 2);
}

// case async_routine: missing-wait -
// only: clang
CASE(async_routine) {
#ifdef __clang__
  int u[N] = {0}, host = omp_get_initial_device(), *memory = omp_target_alloc(sizeof u, 0);
#pragma omp target is_device_ptr(memory)
  for (int i = 0; i < N; i++) memory[i] = i;
  omp_target_memcpy_async(u, memory, sizeof u, 0, 0, host, 0, 0, NULL);
  FIX(PRAGMA(omp taskwait))
  volatile int last = u[N - 1]; // <- here
#pragma omp taskwait
  omp_target_free(memory, 0);
  EXPECT(last == N - 1);
#endif
}

// case iterations_of_the_host: missing-wait u
CASE(iterations_of_the_host) {
  int u[N] = {0};
#pragma omp target data map(u)
#pragma omp parallel for schedule(static, 3)
  for (int part = 0; part < 6; part++)
#pragma omp target
    u[BUG(0) FIX(part)] += 1; // <- here
}

// case taskloop_of_the_host: missing-wait u
CASE(taskloop_of_the_host) {
  int u[N] = {0};
#pragma omp target data map(u)
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskloop grainsize(1)
  for (int part = 0; part < 2; part++)
#pragma omp target
    u[BUG(0) FIX(part)] += 1; // <- here
}

static void *fill_and_exit(void *data) {
  int *u = data;
#pragma omp target map(u[0:N])
  u[0] += 1;
  pthread_exit(NULL);
}

// case thread_that_exits: clean
CASE(thread_that_exits) {
  int u[N] = {0};
  for (int round = 0; round < 2; round++) {
    pthread_t thread;
    pthread_create(&thread, NULL, fill_and_exit, u);
    pthread_join(thread, NULL);
  }
  EXPECT(u[0] == 2);
}

// case reduction_over_a_target_task: clean
// only: clang
CASE(reduction_over_a_target_task) {
#ifdef __clang__
  double sum = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskgroup task_reduction(+ : sum)
#pragma omp target in_reduction(+ : sum) nowait
  sum += 1;
#endif
}

// case different_parts: clean
CASE(different_parts) {
  char u[N] = {0}, table[N] = {1};
  for (int is_resident = 0; is_resident < 2; is_resident++)
#pragma omp target data map(u) if (is_resident)
  {
    for (int first = 0; first < 2; first++)
#pragma omp target teams distribute parallel for nowait
      for (int i = first; i < N; i += 2) u[i] += table[0];
    EXPECT(table[0] == 1);
#pragma omp taskwait
  }
  EXPECT(u[0] == 2 && u[N - 1] == 2);
}

// case atomics_in_two_kernels: clean
CASE(atomics_in_two_kernels) {
  int count = 0;
  double sum = 0;
#pragma omp target data map(count, sum)
  {
    for (int kernel = 0; kernel < 2; kernel++)
#pragma omp target nowait map(count, sum)
    {
#pragma omp atomic
      count++;
#pragma omp atomic
      sum += 0.5;
    }
#pragma omp taskwait
  }
  EXPECT(count == 2 && sum == 1);
}

// case pipeline: clean
CASE(pipeline) {
  int u[4][N], step;
#pragma omp target data map(alloc : u)
  {
    for (int part = 0; part < 4; part++) {
      for (int i = 0; i < N; i++) u[part][i] = part;
      step = part;
#pragma omp target update to(u[part:1]) nowait depend(out : u[part][0])
#pragma omp target nowait depend(inout : u[part][0])
      for (int i = 0; i < N; i++) u[part][i] += step;
#pragma omp target update from(u[part:1]) nowait depend(in : u[part][0])
    }
#pragma omp taskwait
  }
  EXPECT(u[3][N - 1] == 6);
}

// case through_other_tasks: clean
CASE(through_other_tasks) {
  int u = 0, a, b, seen = 0;
  omp_depend_t object;
#pragma omp depobj(object) depend(in : b)
#pragma omp parallel num_threads(3)
#pragma omp single
  {
#pragma omp target nowait map(u) depend(out : a)
    u = 1;
#pragma omp task depend(in : a) depend(mutexinoutset : b)
    usleep(1000);
#pragma omp target nowait map(u) depend(depobj : object) depend(out : seen)
    u++;
#pragma omp target nowait if (0) depend(in : seen) depend(out : a)
    {}
#pragma omp task if (0) depend(in : a)
    seen = u;
    seen += u;
  }
#pragma omp depobj(object) destroy
  EXPECT(seen == 4);
}

// case detached_task: clean
CASE(detached_task) {
  int u = 0, gate;
  omp_event_handle_t event;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task detach(event) depend(out : gate)
    usleep(1);
#pragma omp target nowait map(u) depend(in : gate)
    u++;
#pragma omp target map(u)
    u = 5;
    omp_fulfill_event(event);
#pragma omp taskwait
    EXPECT(u == 6);
  }
}

// case locks_and_loops: clean
CASE(locks_and_loops) {
  int u[N] = {0};
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp target data map(u)
#pragma omp parallel num_threads(3)
  {
#pragma omp critical
#pragma omp target
    u[0]++;
    omp_set_lock(&lock);
#pragma omp target
    u[1]++;
    omp_unset_lock(&lock);
#pragma omp for ordered schedule(static, 1)
    for (int i = 0; i < 6; i++)
#pragma omp ordered
#pragma omp target
      u[2]++;
#pragma omp single
#pragma omp taskloop
    for (int i = 3; i < 9; i++)
#pragma omp target
      u[i] = u[2];
  }
  EXPECT(u[0] == 3 && u[1] == 3 && u[8] == 6);
}

// case tasks_with_locals: clean
CASE(tasks_with_locals) {
  int table[N] = {1};
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int task = 0; task < 20; task++)
#pragma omp task
  {
    int local[N] = {0}, *block = calloc(N, sizeof *block);
#pragma omp target data map(to : table)
#pragma omp target map(block[0:N])
    local[0] = block[0] = table[0];
    EXPECT(local[0] + block[0] == 2);
    free(block);
  }
}

static atomic_int stage;

static void *fill(void *data) {
  int *u = data;
#pragma omp target map(u[0:N])
  u[0] = 1;
  stage = 1;
  return NULL;
}

// case handed_over_by_atomic: clean
CASE(handed_over_by_atomic) {
  int u[N] = {0};
  pthread_t thread;
  pthread_create(&thread, NULL, fill, u);
  while (stage == 0) usleep(100);
  EXPECT(u[0] == 1);
  pthread_join(thread, NULL);
}
