// Makes a random, valid sequence of OpenACC's data operations from a seed, and prints after each one
// what is present and what the data is. Any correct runtime prints the same.
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

enum { ARRAYS = 4, N = 6 };
static unsigned arrays[ARRAYS][N + 1];
static struct { unsigned tag, *data; } holder;
static unsigned held[N];

static unsigned long long state;
static int below(int limit) { return (state = state * 6364136223846793005u + 1442695040888963407u) % 1000003 % limit; }

static void report(void) {
  for (int row = 0; row < ARRAYS; row++) {
    unsigned *a = arrays[row], copy[N] = {0};
    if (acc_is_present(a, sizeof copy)) acc_memcpy_from_device(copy, acc_deviceptr(a), sizeof copy);
    for (int i = 0; i < N; i++) printf("%u/%u ", a[i], copy[i]);
  }
  printf("[%d %u %u %d]\n", acc_is_present(held, 4), holder.tag, held[0], holder.data == held);
}

#define ACC(...) _Pragma(#__VA_ARGS__)
#define CHANGE(a) for (int i = at; i < at + n; i++) a[i] = (a[i] * 3 + value) % 1000;

static void step(int depth) {
  int row = below(ARRAYS), operation = below(18), at = below(N), n = 1 + below(N - at);
  unsigned *a = arrays[row], *b = arrays[(row + 1) % ARRAYS], value = below(1000);
  int is_present = acc_is_present(a, 4);
  printf("%d %d[%d:%d]: ", operation, row, at, n);
  switch (operation) {
  case 0: { ACC(acc enter data copyin(a[0:N], b[0:N])) } break;
  case 1: acc_copyin(a, N * sizeof *a); break;
  case 2: { ACC(acc exit data copyout(a[at:n])) } break;
  case 3: { ACC(acc exit data delete(a[0:N]) copyout(b[0:N])) } break;
  case 4: { ACC(acc exit data copyout(a[0:N]) finalize) } break;
  case 5: acc_delete_finalize(a, N * sizeof *a); break;
  case 6: { ACC(acc update device(a[at:n]) if_present) } break;
  case 7: { ACC(acc update self(a[at:n]) if_present async(row)) ACC(acc wait(row)) } break;
  case 8: ACC(acc parallel loop copy(a[at:n])) CHANGE(a) break;
  case 9: ACC(acc serial copyin(a[at:n]) copy(b[at:n]) async) { CHANGE(a) CHANGE(b) } acc_wait_all(); break;
  case 10: if (is_present) ACC(acc serial present(a[at:n])) CHANGE(a) break;
  case 11: ACC(acc serial no_create(a[0:N])) if (is_present) CHANGE(a) break;
  case 12: CHANGE(a) break;
  case 13: case 14: if (depth < 3) ACC(acc data copy(a[0:N])) {
      for (int steps = below(8); steps--;) step(depth + 1);
    } break;
  case 15: ACC(acc data copy(holder)) ACC(acc serial copy(holder.data[0:N])) holder.data[0] += value; break;
  case 16: if (depth < 3) ACC(acc data copy(holder)) ACC(acc data copy(holder.data[0:N])) step(depth + 1); break;
  default: holder.tag += value, held[0] += value;
  }
  report();
}

int main(int argc, char **argv) {
  state = atoi(argv[1]);
  holder.data = held;
  for (int steps = 0; steps < 400; steps++) step(0);
}
