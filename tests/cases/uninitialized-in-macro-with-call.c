// expect: uninitialized weights
// needs: instrumented build
// All of a macro has one place, so the load of `weights` has that of a call which passes a struct.
struct Point { double x, y; };
static double norm(struct Point point) { return point.x * point.x + point.y * point.y; }
#define WEIGHTED(i) (weights[i] * norm(point))
int main(void) {
  double weights[2] = {1, 2}, sum = 0;
#ifdef FIXED
#pragma omp target map(to : weights) map(tofrom : sum)
#else
#pragma omp target map(alloc : weights) map(tofrom : sum)
#endif
  {
    struct Point point = {1, 1};
    weights[0] = 1;
    for (int i = 0; i < 2; i++) sum += WEIGHTED(i); // <- here
  }
  return sum != 6;
}
