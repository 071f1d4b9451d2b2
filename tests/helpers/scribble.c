// A kernel overwrites all that the device shares with the host, and then the program goes on.
// The argument is the 8-byte value to write, or `random`.
#include "check.h"
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#pragma omp declare target
static void scribble(uint64_t value, uint64_t factor) {
  FILE *maps = fopen("/proc/self/maps", "r");
  uint64_t *start, *end, words = 0;
  for (char line[512]; fgets(line, sizeof line, maps);)
    if (strstr(line, "memfd:offsim-device") && strstr(line, " rw-s ") && sscanf(line, "%p-%p", &start, &end) == 2)
      for (; start < end; words++) *start++ = value *= factor;
  printf("scribbled on %s\n", words > 1 << 20 ? "all" : "too little");
}
#pragma omp end declare target

// Its offloads are under way, or have left a sleeping thread, when the other kernel strikes.
static void *bystander(void *unused) {
  for (int i = 0; i < 50; i++) {
#pragma omp target
    usleep(1000);
  }
  return NULL;
}

int main(int argc, char **argv) {
  uint64_t factor = strcmp(argv[1], "random") ? 1 : 0x5851F42D4C957F2D;
  uint64_t value = factor == 1 ? strtoull(argv[1], NULL, 0) : 1;
  pthread_t threads[2];
  for (int t = 0; t < 2; t++) pthread_create(threads + t, NULL, bystander, NULL);
  if (argc > 2)
    for (int t = 0; t < 2; t++) pthread_join(threads[t], NULL);
#pragma omp target
  scribble(value, factor);
  if (argc == 2)
    for (int t = 0; t < 2; t++) pthread_join(threads[t], NULL);
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 4; i++) {
    int x = i;
#pragma omp target map(x)
    usleep(10000), x *= 2;
    CHECK(x == 2 * i);
  }
}
