// Mapping bugs, of which the argument chooses some.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Point { float x, y; };

static void read_stale(struct Point *points) {
  float sum = 0;
  points[2].y += 1;
  for (int round = 0; round < 5; round++) {
#pragma omp target map(tofrom : sum)
    for (int i = 0; i < 4; i++) sum += points[i].y;
  }
}

static void store_just_past(int length) {
  _Alignas(64) int small[4];
#pragma omp target map(from : small[0:3])
  for (int i = 0; i < length; i++) small[i] = i;
}

int main(int argc, char **argv) {
  struct Point *points = calloc(4, sizeof *points);
  if (!strcmp(argv[1], "correct")) {
#pragma omp target map(tofrom : points[0:4])
    points[3].x = 7;
    return points[3].x;
  }
  if (!strcmp(argv[1], "just-past")) return store_just_past(argc + 2), 0;
  if (!strcmp(argv[1], "crowd")) {
    static char cells[17000];
    for (int i = 0; i < 17000; i++) {
#pragma omp target enter data map(to : cells[i:1])
    }
    store_just_past(argc + 2);
    for (int i = 0; i < 17000; i++) {
#pragma omp target exit data map(delete : cells[i:1])
    }
    return 0;
  }
#pragma omp target enter data map(to : points[0:4])
  read_stale(points);
  if (!strcmp(argv[1], "killed")) raise(SIGKILL);
#pragma omp target
  points[10000].x = 1;
  puts("done");
}
