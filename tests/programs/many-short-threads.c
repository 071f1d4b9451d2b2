// More threads come and go than a device has pipelines.
#include "check.h"
#include <pthread.h>

static void *increment(void *total) {
  int *count = total;
#pragma omp target map(tofrom : count[0:1])
  ++*count;
  return NULL;
}

int main(void) {
  int total = 0;
  for (int t = 0; t < 600; t++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, increment, &total) && !pthread_join(thread, NULL));
  }
  CHECK(total == 600);
}
