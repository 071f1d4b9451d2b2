// build: --check=races
#include "case.h"

enum { N = 96 };
#define LOOP target teams distribute parallel for

// case accumulation: race sum
// message: iteration 0 wrote to `sum` and iteration 1 read it
// help: `reduction(OP: sum)`
// note: the earlier write
CASE(accumulation) {
  double sum = 0;
#pragma omp LOOP map(sum) FIX(reduction(+ : sum))
  for (int i = 0; i < N; i++) sum += i + 1; // <- here
  EXPECT(sum == N * (N + 1) / 2);
}

// case maximum: race best
// help: reduction
CASE(maximum) {
  int best = 0;
#pragma omp LOOP map(best) FIX(reduction(max : best))
  for (int i = 0; i < N; i++)
    if (i % 7 > best) best = i % 7; // <- here
  EXPECT(best == 6);
}

// case histogram: race bins
// help: `#pragma omp atomic`
CASE(histogram) {
  float bins[4] = {0};
#pragma omp LOOP
  for (int i = 0; i < N; i++) {
    FIX(PRAGMA(omp atomic))
    bins[i % 4] += 1; // <- here
  }
  EXPECT(bins[3] == N / 4);
}

// case shared_array: race scratch
// help: `private(scratch)`
CASE(shared_array) {
  int scratch[2], out[N];
#pragma omp LOOP map(from : out) FIX(private(scratch))
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 2; k++) scratch[k] = i + k; // <- here
    out[i] = scratch[0] + scratch[1];
  }
  EXPECT(out[5] == 11);
}

// case shared_scalar: race twice
// help: `private(twice)`
CASE(shared_scalar) {
  int twice, out[4][N];
#pragma omp target teams distribute map(from : out) private(twice)
  for (int row = 0; row < 4; row++)
#pragma omp parallel for FIX(private(twice))
    for (int i = 0; i < N; i++) {
      twice = 2 * i; // <- here
      for (int k = 0; k < 2; k++) out[row][i] = twice;
    }
  EXPECT(out[3][5] == 10);
}

// case recurrence: race u
// help: this loop is not parallel
CASE(recurrence) {
  int u[N] = {0};
#pragma omp target BUG(teams distribute parallel for)
  for (int i = 1; i < N; i++) u[i] = u[i - 1] + 1; // <- here
  EXPECT(u[N - 1] == N - 1);
}

// case one_pair_of_neighbours: race u
// message: iteration 40 wrote to `u[40]` and iteration 41 wrote to it
// help: two iterations write one place
CASE(one_pair_of_neighbours) {
  int u[N] = {0};
#pragma omp LOOP schedule(dynamic)
  for (int i = 0; i < N; i++) u[i BUG(-(i == 41))] = i; // <- here
}

// case collapsed: race u
CASE(collapsed) {
  char u[8][N] = {0};
#pragma omp LOOP simd collapse(2)
  for (int row = 0; row < 8; row++)
    for (int i = 0; i < N - 1; i++) u[row][i] = u[row][i BUG(+1)] + 1; // <- here
}

// case same_value: warning found
// message: though the value stayed the same
CASE(same_value) {
  int found = 0;
#pragma omp LOOP map(found)
  for (int i = 0; i < N; i++)
    if (i % 3 == 0) {
      FIX(PRAGMA(omp atomic write))
      found = 1; // <- here
    }
  EXPECT(found == 1);
}

// case same_value_but_for_the_last: race found
CASE(same_value_but_for_the_last) {
  int found = 0;
#pragma omp LOOP map(found)
  for (int i = 0; i < N; i++) {
    FIX(PRAGMA(omp atomic write))
    found = 1 + (i == N - 1); // <- here
  }
}

// case missing_barrier: race tile
// message: thread
// help: `#pragma omp barrier`
CASE(missing_barrier) {
  int out[2][4];
#pragma omp target teams distribute map(from : out) thread_limit(4)
  for (int row = 0; row < 2; row++) {
    int tile[4] = {0};
#pragma omp parallel num_threads(4)
    {
      int me = omp_get_thread_num();
      tile[me] = me + 1; // <- here
      FIX(PRAGMA(omp barrier))
      out[row][me] = tile[(me + 1) % omp_get_num_threads()];
    }
  }
}

// case loop_with_nowait: race u
CASE(loop_with_nowait) {
  int u[N] = {0}, v[N];
#pragma omp target parallel map(from : v)
  {
#pragma omp for BUG(nowait)
    for (int i = 0; i < N; i++) u[i] = i + 1; // <- here
#pragma omp for
    for (int i = 0; i < N; i++) v[i] = u[N - 1 - i];
  }
  EXPECT(v[0] == N);
}

// case single_with_nowait: race start
CASE(single_with_nowait) {
  int start[1] = {0}, v[N];
#pragma omp target parallel map(from : v)
  {
#pragma omp single BUG(nowait)
    start[0] = 5;
#pragma omp for
    for (int i = 0; i < N; i++) v[i] = start[0]; // <- here
  }
  EXPECT(v[N - 1] == 5);
}

// case reset_beside_atomics: race count
CASE(reset_beside_atomics) {
  int count[1] = {9};
#pragma omp target parallel
  {
#pragma omp master
    count[0] = 0;
    FIX(PRAGMA(omp barrier))
    PRAGMA(omp atomic) count[0]++; // <- here
  }
}

// case read_beside_atomics: race total
CASE(read_beside_atomics) {
  double total = 0, seen[N];
#pragma omp LOOP map(total, seen)
  for (int i = 0; i < N; i++) {
    FIX(PRAGMA(omp atomic read))
    seen[i] = total; // <- here
#pragma omp atomic
    total += 0.5;
  }
  EXPECT(total == N / 2);
}

// case every_team_does_it: race u
// message: team 0 wrote to `u[0]` and team 1
CASE(every_team_does_it) {
  int u[N] = {0};
#pragma omp target teams FIX(num_teams(1))
#pragma omp parallel for
  for (int i = 0; i < N; i++) u[i] += i + 1; // <- here
  EXPECT(u[0] == 1);
}

// case two_distributed_loops: race u
CASE(two_distributed_loops) {
  int u[N] = {0}, v[N];
#pragma omp target teams map(from : v) FIX(num_teams(1))
  {
#pragma omp distribute
    for (int i = 0; i < N; i++) u[i] = i + 1; // <- here
#pragma omp distribute
    for (int i = 0; i < N; i++) v[i] = u[N - 1 - i];
  }
  EXPECT(v[0] == N);
}

// case critical_across_teams: race count
// help: `critical` and locks order the threads of one team only
CASE(critical_across_teams) {
  int count = 0;
#pragma omp LOOP map(count) FIX(num_teams(1))
  for (int i = 0; i < N; i++)
#pragma omp critical
    count++; // <- here
  EXPECT(count == N);
}

// case two_different_locks: race count
CASE(two_different_locks) {
  int count = 0;
#pragma omp target map(count)
  {
    omp_lock_t locks[2];
    omp_init_lock(&locks[0]), omp_init_lock(&locks[1]);
#pragma omp parallel for
    for (int i = 0; i < N; i++) {
      omp_set_lock(&locks[0 BUG(+i % 2)]);
      count++; // <- here
      omp_unset_lock(&locks[0 BUG(+i % 2)]);
    }
  }
  EXPECT(count == N);
}

// case outside_ordered: race u
CASE(outside_ordered) {
  int u[N] = {0};
#pragma omp target parallel for ordered schedule(static, 1)
  for (int i = 1; i < N; i++) {
    FIX(PRAGMA(omp ordered))
    u[i] = u[i - 1] + 1; // <- here
  }
  EXPECT(u[N - 1] == N - 1);
}

// case sections: race u
CASE(sections) {
  int u[2] = {0};
#pragma omp target
#pragma omp parallel sections
  {
    u[0] = 1;
#pragma omp section
    u[0 FIX(+1)] = 2; // <- here
  }
}

// case simd_recurrence: race u
// message: `simd` iteration
CASE(simd_recurrence) {
  int u[N] = {0};
#pragma omp target
#pragma omp simd BUG(safelen(8)) FIX(safelen(4))
  for (int i = 4; i < N; i++) u[i] = u[i - 4] + 1; // <- here
  EXPECT(u[N - 1] == N / 4 - 1);
}

// case simd_within_a_loop: race sums
CASE(simd_within_a_loop) {
  int sums[8] = {0};
#pragma omp LOOP
  for (int row = 0; row < 8; row++) {
    FIX(int sum = 0;)
#pragma omp simd FIX(reduction(+ : sum))
    for (int i = 0; i < N; i++) BUG(sums[row]) FIX(sum) += 1; // <- here
    FIX(sums[row] = sum;)
  }
  EXPECT(sums[7] == N);
}

// case sibling_tasks: race u
// help: `depend` clause or a `taskwait`
CASE(sibling_tasks) {
  int u[2] = {0};
#pragma omp target parallel
#pragma omp single
  {
#pragma omp task depend(out : u[0])
    u[0] = 1;
#pragma omp task FIX(depend(in : u[0]))
    u[1] = u[0]; // <- here
  }
  EXPECT(u[1] == 1);
}

#pragma omp declare target
static int fibonacci(int n) {
  int a = n, b = 0;
  if (n >= 2) {
#pragma omp task shared(a) BUG(if (0))
    a = fibonacci(n - 1);
#pragma omp task shared(b) untied
    b = fibonacci(n - 2);
    FIX(PRAGMA(omp taskwait))
  }
  return a + b; // <- in parent_of_tasks
}

static int total;
static void add(int value) { total += value; } // <- in declared_global
#pragma omp end declare target

// case parent_of_tasks: race b
CASE(parent_of_tasks) {
  int result = 0;
#pragma omp target parallel map(result)
#pragma omp single
  result = fibonacci(8);
  EXPECT(result == 21);
}

// case declared_global: race total
CASE(declared_global) {
#pragma omp target BUG(teams distribute)
  for (int i = 0; i < N; i++) add(1);
}

// case taskloop: race u
CASE(taskloop) {
  int u[N] = {0}, own[2] = {0};
#pragma omp target parallel
#pragma omp single
#pragma omp taskloop firstprivate(own)
  for (int i = 0; i < N - 1; i++) {
    own[i % 2] = i;
    u[i] = u[i BUG(+1)] + own[i % 2]; // <- here
  }
}

// case flag_without_release: race data
CASE(flag_without_release) {
  int data[1] = {0}, flag = 0, seen = 0;
#pragma omp target parallel num_threads(2) map(flag, seen)
  if (omp_get_thread_num() == omp_get_num_threads() - 1) {
    data[0] = 1;
#pragma omp atomic write FIX(seq_cst)
    flag = 1;
  } else {
    for (int is_set = 0; !is_set;)
#pragma omp atomic read FIX(seq_cst)
      is_set = flag;
    seen = data[0]; // <- here
  }
}

// case spin_on_plain_flag: race flag
CASE(spin_on_plain_flag) {
  int flag[1] = {0};
#pragma omp target parallel num_threads(2)
  if (omp_get_thread_num() == omp_get_num_threads() - 1) {
    FIX(PRAGMA(omp atomic write))
    *(volatile int *)flag = 1; // <- here
  } else
    for (int is_set = 0; !is_set;) {
      FIX(PRAGMA(omp atomic read))
      is_set = *(volatile int *)flag;
    }
}

// case block_copy: race pairs
CASE(block_copy) {
  struct { double x, y, z; } pairs[N] = {{1, 2, 3}}, source[N] = {{4, 5, 6}};
#pragma omp LOOP
  for (int i = 0; i < N; i++) pairs[i BUG(/ 2)] = source[i]; // <- here
}

// case rows_that_overlap_by_one: race u
// message: iteration 0 wrote to `u[2999]` and iteration 1 read it
CASE(rows_that_overlap_by_one) {
  static float u[6000], v[6000];
#pragma omp LOOP
  for (int row = 0; row < 2; row++)
    for (int i = 3000 * row; i < 3000 * (row + 1); i++) {
      if (i > 0) v[i] = u[i BUG(-row)]; // <- here
      u[i] = i;
    }
}

// case write_deep_in_a_row_that_was_read: race u
// message: iteration 0 read `u[1777]` and iteration 1 wrote to it
CASE(write_deep_in_a_row_that_was_read) {
  static double u[4000], v[4000];
#pragma omp LOOP
  for (int row = 0; row < 2; row++)
    if (row == 0)
      for (int i = 0; i < 1778 FIX(-1); i++) v[i] = u[i];
    else
      for (int i = 1777; i < 3000; i++) u[i] = i; // <- here
}

// case long_write_into_a_read: race u
// message: iteration 0 read `u[1777]` and iteration 1 wrote to it
CASE(long_write_into_a_read) {
  static double u[4000], v[4000];
#pragma omp LOOP
  for (int row = 0; row < 2; row++)
    if (row == 0)
      for (int i = 1777 FIX(+1); i < 3000; i++) v[i] = u[i];
    else
      for (int i = 0; i < 1778; i++) u[i] = i; // <- here
}

// case running_sum: race sum
// help: which a reduction would change
CASE(running_sum) {
  int sum = 0, out[N];
#pragma omp BUG(LOOP) FIX(target) map(sum) map(from : out)
  for (int i = 0; i < N; i++) {
    sum += i + 1; // <- here
    out[i] = sum;
  }
}

// case carried_value: race last
// help: this loop is not parallel
CASE(carried_value) {
  int last = 0, out[N];
#pragma omp BUG(LOOP) FIX(target) map(last) map(from : out)
  for (int i = 0; i < N; i++) {
    if (i % 4 == 0) last = i + 1;
    out[i] = last; // <- here
  }
}

// case sum_behind_pointer: race sums
// help: `reduction(OP: sums[1:1])`
CASE(sum_behind_pointer) {
  double *sums = calloc(2, sizeof *sums);
#pragma omp LOOP map(sums[0:2]) FIX(reduction(+ : sums[1:1]))
  for (int i = 0; i < N; i++) sums[1] += 1; // <- here
  EXPECT(sums[1] == N);
  free(sums);
}

// case scratch_behind_pointer: race scratch
// help: should each have its own, declared within the construct?
CASE(scratch_behind_pointer) {
  int *scratch = calloc(2, sizeof *scratch), out[N];
#pragma omp LOOP map(to : scratch[0:2]) map(from : out)
  for (int i = 0; i < N; i++) {
    FIX(int scratch[2];)
    for (int k = 0; k < 2; k++) scratch[k] = i + k; // <- here
    out[i] = scratch[0] + scratch[1];
  }
  free(scratch);
}

// case guarded_in_simd: race u
CASE(guarded_in_simd) {
  int u[N] = {0};
#pragma omp target
#pragma omp simd
  for (int i = 0; i < N; i++) {
    int before = 0;
    BUG(if (i > 0) before = u[i - 1];) // <- here
    if (i > 1 BUG(-2)) u[i] = before + 1;
    FIX(if (i > 0) before = u[i - 1];)
  }
}

// case numbered_with_dynamic_schedule: race sum
CASE(numbered_with_dynamic_schedule) {
  int sum = 0, own[256];
#pragma omp target parallel for schedule(dynamic) map(sum) map(alloc : own) FIX(reduction(+ : sum))
  for (int i = 0; i < N; i++) {
    own[omp_get_thread_num()] = i + 1;
    sum += own[omp_get_thread_num()]; // <- here
  }
}

// case two_singles: race x
CASE(two_singles) {
  int x = 0;
#pragma omp target parallel map(x)
  {
#pragma omp single BUG(nowait)
    x = 1;
#pragma omp single
    x = 2; // <- here
  }
}

// case empty_loops: clean
CASE(empty_loops) {
  int u[N] = {0}, none = omp_get_num_devices() * 0;
  unsigned i, j;
#pragma omp target parallel for simd schedule(static)
  for (i = 30; i < 20; i += 2) u[i] = 1;
#pragma omp target teams distribute simd collapse(2)
  for (i = 0; i < 2; i++)
    for (j = 0; j < none; j++) u[j] = i;
}

// case asked_for_one: clean
CASE(asked_for_one) {
  int u[4][N] = {0}, sum = 0;
#pragma omp target teams distribute num_teams(1)
  for (int step = 1; step < 4; step++)
#pragma omp parallel for
    for (int i = 0; i < N; i++) u[step][i] = u[step - 1][i] + 1;
#pragma omp target parallel for num_threads(1) map(sum)
  for (int i = 0; i < N; i++) sum += u[3][i];
  EXPECT(sum == 3 * N);
}

// case tasks_within_iterations: clean
CASE(tasks_within_iterations) {
  int u[N];
#pragma omp LOOP map(from : u)
  for (int i = 0; i < N; i++) {
    int x, y;
#pragma omp task shared(x)
    x = 2 * i;
#pragma omp task shared(y)
    y = 3 * i;
#pragma omp taskwait
    u[i] = x + y;
  }
  EXPECT(u[7] == 35);
}

// case spin_on_both_neighbours: clean
CASE(spin_on_both_neighbours) {
  int steps[6] = {1, 0, 0, 0, 0, 1};
#pragma omp target parallel num_threads(4) map(steps)
  {
    int own = omp_get_thread_num() + 1, left, right;
#pragma omp atomic write seq_cst
    steps[own] = 1;
    do {
#pragma omp atomic read seq_cst
      left = steps[own - 1];
#pragma omp atomic read seq_cst
      right = steps[own + 1];
    } while (omp_get_num_threads() == 4 && !(left && right));
  }
}

// case private_memory: clean
CASE(private_memory) {
  int out[8][N], table[4] = {1, 2, 3, 4}, last = 0;
#pragma omp target teams distribute map(from : out)
  for (int row = 0; row < 8; row++) {
    int tile[N], *of_team = malloc(N * sizeof *of_team);
#pragma omp parallel firstprivate(table)
    {
      int *of_thread = malloc(sizeof *of_thread);
#pragma omp for
      for (int i = 0; i < N; i++) {
        int *of_iteration = calloc(1, sizeof *of_iteration);
        table[0] = *of_thread = *of_iteration + i;
        tile[i] = of_team[i] = table[0];
        free(of_iteration);
      }
#pragma omp for
      for (int i = 0; i < N; i++) out[row][i] = tile[N - 1 - i] + of_team[0];
      free(of_thread);
    }
    free(of_team);
  }
#pragma omp LOOP simd lastprivate(last) map(last)
  for (int i = 0; i < N; i++) last = i;
  EXPECT(out[7][0] == N - 1 && last == N - 1);
}

// case indexed_by_number: clean
CASE(indexed_by_number) {
  int by_team[4] = {0}, by_thread[4][4] = {{0}}, sum = 0;
#pragma omp target teams distribute num_teams(4)
  for (int i = 0; i < N; i++) by_team[omp_get_team_num()]++;
#pragma omp LOOP num_teams(4) thread_limit(4)
  for (int i = 0; i < N; i++) by_thread[omp_get_team_num()][omp_get_thread_num()]++;
  for (int i = 0; i < 16; i++) sum += by_thread[i / 4][i % 4] + by_team[i / 4];
  EXPECT(sum == 5 * N);
}

// case static_loops_with_nowait: clean
CASE(static_loops_with_nowait) {
  int u[N], v[N];
#pragma omp target parallel map(from : u, v)
  {
#pragma omp for schedule(static) nowait
    for (int i = 0; i < N; i++) u[i] = i;
#pragma omp for schedule(static)
    for (int i = 0; i < N; i++) v[i] = u[i];
  }
}

// case reductions: clean
CASE(reductions) {
  int bins[4] = {0}, count = 0;
  double sum = 0;
  float least = 9;
#pragma omp LOOP reduction(+ : bins[0:4], sum) reduction(min : least)
  for (int i = 0; i < N; i++) bins[i % 4]++, sum += 1, least = i < least ? i : least;
#pragma omp target teams distribute reduction(+ : count)
  for (int row = 0; row < 8; row++) {
    int inner = 0;
#pragma omp parallel
    {
#pragma omp for reduction(+ : inner)
      for (int i = 0; i < N; i++) inner++;
#pragma omp single
      count += inner;
    }
  }
  EXPECT(bins[3] == N / 4 && sum == N && least == 0 && count == 8 * N);
}

// case forward_in_simd: clean
CASE(forward_in_simd) {
  int u[N] = {0}, v[N] = {0};
#pragma omp target
  for (int round = 0; round < 2; round++)
#pragma omp simd
    for (int i = 0; i < N - 1; i++) {
      u[i] = u[i + 1] + 1;
      v[i] = u[i];
    }
}

// case last_one_sums: clean
CASE(last_one_sums) {
  int parts[N], done = 0, sum = 0;
#pragma omp LOOP map(from : parts) map(done, sum)
  for (int i = 0; i < N; i++) {
    int ticket;
    parts[i] = 1;
#pragma omp flush
#pragma omp atomic capture
    ticket = ++done;
#pragma omp flush
    for (int k = 0; ticket == N && k < N; k++) sum += parts[k];
  }
  EXPECT(sum == N);
}

// case serial_regions: clean
CASE(serial_regions) {
  int u[N] = {0};
#pragma omp LOOP
  for (int i = 0; i < N; i++)
#pragma omp parallel if (0)
  {
    u[i]++;
#pragma omp barrier
    u[i]++;
  }
  EXPECT(u[0] == 2);
}

// case doacross: clean
// remark: was not checked from the point where it used `ordered` with dependences
CASE(doacross) {
  int u[N] = {0};
#pragma omp target
#pragma omp parallel for ordered(1)
  for (int i = 1; i < N; i++) {
#pragma omp ordered depend(sink : i - 1)
    u[i] = u[i - 1] + 1;
#pragma omp ordered depend(source)
  }
  EXPECT(u[N - 1] == N - 1);
}

// case scan: clean
// only: gcc
// remark: has a loop whose iterations cannot be seen
CASE(scan) {
#ifndef __clang__
  int u[N], sum = 0;
#pragma omp target map(from : u)
#pragma omp parallel for reduction(inscan, + : sum)
  for (int i = 0; i < N; i++) {
    sum += 1;
#pragma omp scan inclusive(sum)
    u[i] = sum;
  }
  EXPECT(u[N - 1] == N);
#endif
}

// case scratch_that_keeps_its_value: warning last
// help: `private(last)`
CASE(scratch_that_keeps_its_value) {
  static int u[4 * N], v[4 * N];
  int last = 0;
#pragma omp target teams distribute parallel for map(u, v) BUG(map(last)) FIX(private(last)) nowait
  for (int i = 0; i < 4 * N; i++) {
    last = u[i * 7 % (4 * N)]; // <- here
    v[i] = u[i * 5 % (4 * N)] + *(volatile int *)&last;
  }
#pragma omp taskwait
}
