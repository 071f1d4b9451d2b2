// Programs for the settings and the limits of a check. The first argument names the one to run.
#include <unistd.h>

#include "case.h"

// Prints the shape of a region that asks for none, and of one that asks.
CASE(shape) {
  int shape[4];
#pragma omp target teams map(shape)
#pragma omp parallel
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0)
    shape[0] = omp_get_num_teams(), shape[1] = omp_get_num_threads();
#pragma omp target teams num_teams(2) thread_limit(2) map(shape)
#pragma omp parallel num_threads(2)
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0)
    shape[2] = omp_get_num_teams(), shape[3] = omp_get_num_threads();
  printf("%dx%d %dx%d", shape[0], shape[1], shape[2], shape[3]);
}

// Prints a result after much time and other work, after a wait for something else, and after its own wait.
CASE(held_back) {
  int x = 0, y = 0;
#pragma omp target nowait map(x) depend(out : x)
  x = 1;
#pragma omp target nowait map(y) depend(out : y)
  y = 1;
  usleep(700000);
#pragma omp target
  {}
  printf("%d%d ", x, y);
#pragma omp taskwait depend(in : y)
  printf("%d%d ", x, y);
#pragma omp taskwait
  printf("%d%d", x, y);
}

// Has several bugs, whose parties a real schedule would choose.
CASE(several_bugs) {
  int bins[7] = {0}, u[500] = {0}, sum = 0;
#pragma omp target teams distribute parallel for schedule(dynamic) map(sum)
  for (int i = 1; i < 500; i++) {
    bins[i * i % 7]++;
    u[i] = u[i - 1] + 1;
    sum += i;
  }
#pragma omp target data map(u)
  {
    for (int i = 0; i < 2; i++)
#pragma omp target nowait
      u[3]++;
#pragma omp taskwait
  }
}

CASE(too_much_pending) {
  static int u[5000];
#pragma omp target data map(u)
  {
    for (int i = 0; i < 5000; i++)
#pragma omp target nowait
      u[i] = i;
#pragma omp taskwait
  }
}
