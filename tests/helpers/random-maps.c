// Makes a random, valid sequence of map operations from a seed, and prints after each one what is
// present and what the data is. Any correct runtime prints the same.
#include "check.h"

enum { ARRAYS = 4, N = 12 };
static unsigned arrays[ARRAYS][N + 1];
/// Elements of one mapping have one number, and those of none have 0.
static int mapping[ARRAYS][N], mappings;
static struct { unsigned tag, *data; } holders[2];
static unsigned held[2][N];

static unsigned long long state;
static int below(int limit) { return (state = state * 6364136223846793005u + 1442695040888963407u) % 1000003 % limit; }

typedef struct { unsigned *a; int row, at, n, is_new; } Section;

static Section whole(int row, int at) {
  int first = at, end = at;
  while (first > 0 && mapping[row][first - 1] == mapping[row][at]) first--;
  while (end < N && mapping[row][end] == mapping[row][at]) end++;
  return (Section){arrays[row], row, first, end - first, !mapping[row][at]};
}

/// A section that lies wholly in one mapping, or in none.
static Section pick(int row) {
  Section s = whole(row, below(N));
  int skip = below(s.n);
  s.at += skip, s.n = 1 + below(s.n - skip);
  return s;
}

static void entered(Section s, int has_data) {
  if (!s.is_new) return;
  unsigned *a = s.a;
  mappings++;
  for (int i = s.at; i < s.at + s.n; i++) mapping[s.row][i] = mappings;
  if (has_data) return;
#pragma omp target map(alloc : a[s.at:s.n])
  for (int i = s.at; i < s.at + s.n; i++) a[i] = 77;
}

static unsigned on_device(unsigned *element) {
  unsigned copy;
#ifdef __clang__
  CHECK(!omp_target_memcpy(&copy, omp_get_mapped_ptr(element, 0), 4, 0, 0, omp_get_initial_device(), 0));
#else
#pragma omp target data use_device_ptr(element)
  CHECK(!omp_target_memcpy(&copy, element, 4, 0, 0, omp_get_initial_device(), 0));
#endif
  return copy;
}

static void report(void) {
  for (int row = 0; row < ARRAYS; row++)
    for (int i = 0; i < N; i++) {
      unsigned *a = arrays[row], copy = 0;
      if (!PRESENT(a + i)) mapping[row][i] = 0;
      else copy = on_device(a + i);
      printf(mapping[row][i] ? "%u/%u " : "%u ", a[i], copy);
    }
  for (int k = 0; k < 2; k++)
    printf("[%d %d %u %u %d] ", PRESENT(&holders[k]), PRESENT(held[k]), holders[k].tag, held[k][N - 1],
           holders[k].data == held[k]);
  puts("");
}

#define OMP(...) _Pragma(#__VA_ARGS__)
#define CHANGE(a, s) for (int i = s.at; i < s.at + s.n; i++) a[i] = (a[i] * 3 + value) % 1000;

static void step(int depth) {
  int row = below(ARRAYS), operation = below(24);
  Section s = pick(row), t = pick((row + 1) % ARRAYS);
  unsigned *a = s.a, *b = t.a, value = below(1000);
  typeof(*holders) *h = &holders[row % 2];
  printf("%d %d[%d:%d]: ", operation, row, s.at, s.n);
  switch (operation) {
  case 0: { OMP(omp target enter data map(to : a[s.at:s.n])) } entered(s, 1); break;
  case 1: { OMP(omp target enter data map(alloc : a[s.at:s.n])) } entered(s, 0); break;
  case 2: { OMP(omp target enter data map(always, to : a[s.at:s.n]) map(to : b[t.at:t.n])) }
    entered(s, 1), entered(t, 1); break;
  case 3: { OMP(omp target exit data map(from : a[s.at:s.n])) } break;
  case 4: { OMP(omp target exit data map(release : a[s.at:s.n]) map(from : b[t.at:t.n])) } break;
  case 5: { OMP(omp target exit data map(always, from : a[s.at:s.n])) } break;
  case 6: { OMP(omp target exit data map(delete : a[s.at:s.n])) } break;
  case 7: { OMP(omp target update to(a[s.at:s.n]) from(b[t.at:t.n])) } break;
  case 8: { OMP(omp target update from(a[s.at:s.n])) } break;
  case 9: OMP(omp target map(tofrom : a[s.at:s.n])) CHANGE(a, s) break;
  case 10: OMP(omp target map(to : a[s.at:s.n]) map(always, tofrom : b[t.at:t.n])) { CHANGE(a, s) CHANGE(b, t) } break;
  case 11: OMP(omp target map(from : a[s.at:s.n])) for (int i = s.at; i < s.at + s.n; i++) a[i] = value; break;
  case 13: CHANGE(a, s) break;
#ifdef __clang__ // GCC 12 lacks two of the modifiers, and its libgomp crashes on these structs.
  case 12: if (!s.is_new) OMP(omp target map(present, tofrom : a[s.at:s.n])) CHANGE(a, s) break;
  // Nothing can end a held mapping, so its section is still valid at the end.
  case 14: if (depth < 3) OMP(omp target data map(ompx_hold, tofrom : a[s.at:s.n])) {
      entered(s, 1);
      for (int steps = below(8); steps--;) step(depth + 1);
    } break;
  case 15: { OMP(omp target enter data map(to : h[0:1], h->data[0:N])) } break;
  case 16: case 17: { OMP(omp target exit data map(from : h[0:1], h->data[0:N])) } break;
  case 18: OMP(omp target map(h[0:1], h->data[0:N])) h->data[N - 1] += h->tag++ % 7; break;
  case 19: { OMP(omp target update to(h[0:1])) } break;
  case 20: { OMP(omp target update from(h[0:1])) OMP(omp target update from(h->data[0:N])) } break;
  case 21: { OMP(omp target update to(h->data[0:N])) } break;
#endif
  default: h->tag += value, h->data[N - 1] += value;
  }
  report();
}

int main(int argc, char **argv) {
  state = atoi(argv[1]);
  holders[0].data = held[0], holders[1].data = held[1];
  for (int steps = 0; steps < 400; steps++) step(0);
}
