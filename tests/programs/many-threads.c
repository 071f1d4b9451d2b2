// More threads offload at once than a device has pipelines.
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 600 };
static pthread_barrier_t together;

static void *increment(void *place) {
  int *count = place;
  pthread_barrier_wait(&together);
#pragma omp target map(tofrom : count[0:1])
  usleep(100000), ++*count;
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  int counts[THREADS] = {0};
  pthread_barrier_init(&together, NULL, THREADS);
  for (int t = 0; t < THREADS; t++) CHECK(!pthread_create(threads + t, NULL, increment, counts + t));
  for (int t = 0; t < THREADS; t++) CHECK(!pthread_join(threads[t], NULL) && counts[t] == 1);
}
