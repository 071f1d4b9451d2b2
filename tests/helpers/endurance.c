// Makes as many offloads, and starts as many short-lived threads, as the arguments say. Prints the
// resident KiB, open files, threads and mappings of both processes after a tenth, and at the end.
#include "check.h"
#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

static int entries(int pid, const char *folder) {
  char path[64];
  sprintf(path, "/proc/%d/%s", pid, folder);
  DIR *listing = opendir(path);
  int count = -2;
  while (readdir(listing)) count++;
  return closedir(listing), count;
}

static void measure(int pid) {
  char path[64], line[512];
  long resident = 0, mappings = 0, size;
  sprintf(path, "/proc/%d/smaps", pid);
  FILE *file = fopen(path, "r");
  while (fgets(line, sizeof line, file))
    if (sscanf(line, "Rss: %ld", &size) == 1) resident += size, mappings++;
  fclose(file);
  printf("%ld %d %d %ld\n", resident, entries(pid, "fd"), entries(pid, "task"), mappings);
}

static void *offload(void *round) {
  int len = 1 + (long)round % 61, values[64] = {0};
#pragma omp target map(values[0:len])
  values[len - 1] = len;
  CHECK(values[len - 1] == len);
  return NULL;
}

int main(int argc, char **argv) {
  int device;
#pragma omp target map(from : device)
  device = getpid();
  for (int tenth = 1; tenth <= 10; tenth++) {
    for (long round = 0; round < atol(argv[1]) / 10; round++) offload((void *)round);
    for (long round = 0; round < atol(argv[2]) / 10; round++) {
      pthread_t thread;
      CHECK(!pthread_create(&thread, NULL, offload, (void *)round) && !pthread_join(thread, NULL));
    }
    // A thread that was joined is still listed for a moment.
    if (tenth == 1 || tenth == 10) usleep(100000), measure(getpid()), measure(device);
  }
}
