// Usage: constructor-host PLUGIN [started]
// One thread starts the device or loads an image, and so needs the loader's lock. The other holds
// that lock in the plugin's constructor, and offloads from there.
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static sem_t is_ready, may_offload;

void let_other_thread_offload(void) {
  sem_post(&may_offload);
  // The other thread should be stuck by now. If it is not, the test is only too easy.
  usleep(300000);
}

static void offload(void) {
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  CHECK(x == 1);
}

static void *other_thread(void *is_started) {
  omp_get_max_threads();
  if (is_started) offload();
  sem_post(&is_ready);
  sem_wait(&may_offload);
  offload();
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  sem_init(&is_ready, 0, 0);
  sem_init(&may_offload, 0, 0);
  pthread_create(&thread, NULL, other_thread, argv[2]);
  sem_wait(&is_ready);
  CHECK(dlopen(argv[1], RTLD_NOW));
  pthread_join(thread, NULL);
}
