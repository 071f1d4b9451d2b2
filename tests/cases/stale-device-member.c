// expect: stale-device solver
// needs: instrumented build
// A member changes on the host, beside a pointer that is attached.
struct Solver { double step; int n; double *u; };
int main(void) {
  double u[16] = {0};
  struct Solver solver = {1, 16, u};
#pragma omp target data map(to : solver) map(tofrom : solver.u[0:16])
  {
    solver.step = 0.5;
#ifdef FIXED
#pragma omp target update to(solver.step)
#endif
#pragma omp target nowait map(to : solver)
    for (int i = 0; i < solver.n; i++)
      solver.u[i] += solver.step; // <- here
#pragma omp taskwait
  }
  return u[15] != 0.5;
}
