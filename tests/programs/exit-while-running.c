// The program ends normally although another thread's kernel never does.
// reads on purpose: stale-host
#include "check.h"
#include <pthread.h>
#include <unistd.h>

int started;
#pragma omp declare target to(started)

static void *endless(void *unused) {
#pragma omp target
  for (started = 1;;) pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, endless, NULL));
  while (!started) {
#pragma omp target update from(started)
  }
}
