// expect: stale-host a
// needs: instrumented build
// A test runner forks a child for each test, and the child offloads.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static int test(void) {
  int a[4] = {0};
#ifdef FIXED
#pragma omp target map(tofrom : a)
#else
#pragma omp target map(to : a)
#endif
  a[2] = 5;
  return a[2] != 5; // <- here
}
int main(void) {
  int status;
  if (fork() == 0) exit(test());
  wait(&status);
  return status != 0;
}
