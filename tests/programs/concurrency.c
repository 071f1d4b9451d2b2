// Deferred regions with dependences, and threads that race to create and end one mapping.
#include "check.h"
#include <pthread.h>

static int shared[256];

static void *count(void *unused) {
  for (int i = 0; i < 300; i++) {
#pragma omp target map(tofrom : shared)
#pragma omp atomic
    shared[255]++;
  }
  return unused;
}

int main(void) {
  long chains[8] = {0};
  for (int c = 0; c < 8; c++) {
    long *link = chains + c;
#pragma omp target enter data map(to : link[0:1]) depend(out : chains[c]) nowait
    for (int digit = 1; digit <= 5; digit++) {
#pragma omp target map(alloc : link[0:1]) depend(inout : chains[c]) nowait
      *link = 10 * *link + digit;
    }
#pragma omp target update from(link[0:1]) depend(inout : chains[c]) nowait
#pragma omp target exit data map(delete : link[0:1]) depend(inout : chains[c]) nowait
  }
#pragma omp taskwait
  for (int c = 0; c < 8; c++) CHECK(chains[c] == 12345 && !PRESENT(chains + c));

  pthread_t threads[8];
  for (int t = 0; t < 8; t++) CHECK(!pthread_create(threads + t, NULL, count, NULL));
  for (int t = 0; t < 8; t++) pthread_join(threads[t], NULL);
  CHECK(shared[255] == 8 * 300 && !PRESENT(shared));
}
