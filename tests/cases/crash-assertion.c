// expect: crash -
// message: signal 6
// An assertion fails in a function that a team's threads call.
#include <assert.h>
#ifdef FIXED
enum { LIMIT = 64 };
#else
enum { LIMIT = 63 };
#endif
static void visit(int i) {
  assert(i < LIMIT); // <- here
}
int main(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 64; i++) visit(i);
}
