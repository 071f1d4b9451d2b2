// Usage: constructor-waiters PLUGIN
// While the plugin's constructor holds the loader's lock, two threads map one large array. So one
// of them waits for the other, and for the first time in its life. Then the constructor offloads.
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 2, BYTES = 96 << 20 };

static sem_t is_ready, may_map;

void let_other_thread_offload(void) {
  for (int i = 0; i < THREADS; i++) sem_post(&may_map);
  // One thread should be waiting by now. If it is not, the test is only too easy.
  usleep(500000);
}

static void *map_array(void *argument) {
  char *array = argument;
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  sem_post(&is_ready);
  sem_wait(&may_map);
#pragma omp target enter data map(to : array[0 : BYTES])
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  char *array = calloc(BYTES, 1);
  sem_init(&is_ready, 0, 0);
  sem_init(&may_map, 0, 0);
  for (int i = 0; i < THREADS; i++) {
    pthread_create(&threads[i], NULL, map_array, array);
    sem_wait(&is_ready);
  }
  CHECK(dlopen(argv[1], RTLD_NOW));
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
