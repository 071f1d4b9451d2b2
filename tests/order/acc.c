// build: --check=races -fopenacc
#include "case.h"
#include <openacc.h>

enum { N = 64 };

// case other_queue: missing-wait u
// help: add `#pragma acc wait(1)` before this compute region, or put it on the same queue with `async(1)`
CASE(other_queue) {
  int u[N], v[N];
#pragma acc data create(u) copyout(v)
  {
#pragma acc parallel loop async(1)
    for (int i = 0; i < N; i++) u[i] = i;
#pragma acc parallel loop async(2) FIX(wait(1))
    for (int i = 0; i < N; i++) v[i] = u[i]; // <- here
#pragma acc wait
  }
  EXPECT(v[N - 1] == N - 1);
}

// case wrong_queue_awaited: missing-wait u
CASE(wrong_queue_awaited) {
  int u[N] = {0};
#pragma acc parallel loop copyout(u) async(1)
  for (int i = 0; i < N; i++) u[i] = i;
  acc_wait(BUG(2) FIX(1));
  volatile int last = u[N - 1]; // <- here
#pragma acc wait
  EXPECT(last == N - 1);
}

// case synchronous_update: missing-wait u
// plain: seen
// help: add `#pragma acc wait` before this directive
CASE(synchronous_update) {
  int u[N] = {0};
#pragma acc data copyin(u)
  {
#pragma acc parallel loop async
    for (int i = 0; i < N; i++) u[i] = i;
#pragma acc update self(u) FIX(wait) // <- here
#pragma acc wait
  }
  EXPECT(u[N - 1] == N - 1);
}

// case region_ends_early: missing-wait u
// plain: seen
CASE(region_ends_early) {
  int u[N] = {0};
#pragma acc data copy(u) // <- here
  {
#pragma acc parallel loop async(3)
    for (int i = 0; i < N; i++) u[i] = i;
    FIX(while (!acc_async_test(3)) continue;)
  }
#pragma acc wait
  EXPECT(u[N - 1] == N - 1);
}

// case copy_routine: missing-wait -
CASE(copy_routine) {
  int u[N] = {0}, *memory = acc_malloc(sizeof u);
  acc_memcpy_to_device_async(memory, u, sizeof u, 1);
  FIX(acc_wait_all());
  u[0] = 1; // <- here
  acc_wait_all();
  acc_free(memory);
}

// case queues_in_a_row: clean
CASE(queues_in_a_row) {
  int u[N] = {0};
#pragma acc enter data copyin(u) async(0)
  for (int step = 1; step <= 100; step++) {
#pragma acc wait(step - 1) async(step)
#pragma acc parallel loop present(u) async(step)
    for (int i = 0; i < N; i++) u[i] += step;
  }
#pragma acc exit data copyout(u) async(100)
#pragma acc wait(100)
  EXPECT(u[0] == 5050);
}

// case gang_recurrence: race u
// help: this loop is not parallel
CASE(gang_recurrence) {
  int u[N] = {0};
#pragma acc parallel loop BUG(gang) FIX(seq)
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1; // <- here
}

// case vector_update: race sums
// message: iteration 0 wrote to `sums[0]` and iteration 1 read it
// help: `#pragma acc atomic`
CASE(vector_update) {
  int sums[4] = {0};
#pragma acc parallel loop gang
  for (int row = 0; row < 4; row++)
#pragma acc loop vector
    for (int i = 0; i < N; i++) {
      FIX(PRAGMA(acc atomic))
      sums[row] += 1; // <- here
    }
  EXPECT(sums[3] == N);
}

// case worker_scratch: race scratch
// help: `private(scratch)`
CASE(worker_scratch) {
  int scratch[2], out[N];
#pragma acc parallel loop worker copyout(out) FIX(private(scratch))
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 2; k++) scratch[k] = i + k; // <- here
    out[i] = scratch[0] + scratch[1];
  }
}

// case independent_in_kernels: race u
CASE(independent_in_kernels) {
  int u[N] = {0};
#pragma acc kernels
#pragma acc loop BUG(independent)
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1; // <- here
}

// case gang_in_kernels: race u
CASE(gang_in_kernels) {
  int u[N] = {0};
#pragma acc kernels loop BUG(gang vector)
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1; // <- here
}

#pragma acc routine vector
static void count_up(int *u) {
#pragma acc loop FIX(seq)
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1; // <- in loop_in_routine
}

// case loop_in_routine: race u
CASE(loop_in_routine) {
  int u[N] = {0};
#pragma acc parallel num_gangs(1) copy(u)
  count_up(u);
}

// case test_is_no_wait: missing-wait u
CASE(test_is_no_wait) {
  int u[N] = {0};
#pragma acc parallel loop copyout(u) async(1)
  for (int i = 0; i < N; i++) u[i] = i;
  BUG(if) FIX(while) (!acc_async_test(1)) {}
  volatile int last = u[N - 1]; // <- here
#pragma acc wait
  EXPECT(last == N - 1 && acc_async_test(1));
}

// case small_array_changed_early: missing-wait pair
CASE(small_array_changed_early) {
  int pair[2] = {1, 2}, u[N];
#pragma acc parallel loop copyin(pair) copyout(u) async(1)
  for (int i = 0; i < N; i++) u[i] = pair[i % 2];
  FIX(PRAGMA(acc wait))
  pair[0] = 7; // <- here
#pragma acc wait
}

// case sequential_loops: clean
CASE(sequential_loops) {
  int u[N] = {0}, v[N], sum = 0;
#pragma acc serial loop
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1;
#pragma acc parallel loop auto
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1;
#pragma acc parallel num_gangs(1) create(v) reduction(+ : sum)
#pragma acc loop seq
  for (int round = 0; round < 2; round++) {
#pragma acc loop vector
    for (int i = 0; i < N; i++) v[i] = u[i];
#pragma acc loop vector reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += v[N - 1 - i];
  }
  EXPECT(sum == N * (N - 1));
}
