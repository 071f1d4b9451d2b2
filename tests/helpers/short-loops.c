// Prints, for each short loop, whether any of its runs had only one thread.
#include <pthread.h>

#include "check.h"

enum { RUNS = 1000, N = 64 };

static pthread_t runners[N];

#define LOOP(name, directive, body)                      \
  {                                                      \
    int was_alone = 0, sum = 0;                          \
    for (int run = 0; run < RUNS && !was_alone; run++) { \
      _Pragma(directive) for (int i = 0; i < N; i++) {   \
        runners[i] = pthread_self();                     \
        body;                                            \
      }                                                  \
      was_alone = runners[0] == runners[N - 1];          \
    }                                                    \
    if (was_alone) printf("%s ", name);                  \
  }

int main(void) {
  LOOP("plain", "omp target teams distribute parallel for", )
  LOOP("reduction", "omp target teams distribute parallel for reduction(+ : sum)", sum += i)
  LOOP("asking", "omp target teams distribute parallel for", CHECK(omp_get_thread_num() >= 0))
  LOOP("shaped", "omp target teams distribute parallel for num_threads(2)", )
}
