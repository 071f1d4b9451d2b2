// Lets one file hold many small programs, of which the first argument names the one to run.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// FIX(…) is only in the correct programs, and BUG(…) only in the others.
#ifdef FIXED
#define FIX(...) __VA_ARGS__
#define BUG(...)
#else
#define FIX(...)
#define BUG(...) __VA_ARGS__
#endif
#define PRAGMA(...) _Pragma(#__VA_ARGS__)

#define EXPECT(condition) FIX(if (!(condition)) exit(puts("wrong: " #condition) >= 0))

static struct {
  const char *name;
  void (*run)(void);
} cases[100];
static int case_count;

#define CASE(id)                                                  \
  static void case_##id(void);                                    \
  __attribute__((constructor)) static void add_##id(void) {       \
    cases[case_count].name = #id;                                 \
    cases[case_count++].run = case_##id;                          \
  }                                                               \
  static void case_##id(void)

int main(int count, char **arguments) {
  for (int at = 0; at < case_count; at++)
    if (count > 1 && !strcmp(arguments[1], cases[at].name)) return cases[at].run(), 0;
  return 2;
}
