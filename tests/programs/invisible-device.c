// The device is not among the program's children, and holds none of its files.
#include "check.h"
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int interrupts;
static void on_interrupt(int signal) { interrupts++; }

static int increment(int value) {
#pragma omp target map(tofrom : value)
  value++;
  return value;
}

int main(void) {
  int ends[2];
  CHECK(!pipe(ends) && increment(1) == 2);
  close(ends[1]);
  CHECK(read(ends[0], ends, 1) == 0);

  if (fork() == 0) exit(0);
  int children = 0;
  while (wait(NULL) > 0) children++;
  CHECK(children == 1 && errno == ECHILD && increment(2) == 3);

  // As Ctrl-C does. The test has given this program a process group of its own.
  signal(SIGINT, on_interrupt);
  kill(0, SIGINT);
  while (!interrupts) usleep(1000);
  CHECK(increment(3) == 4);
}
