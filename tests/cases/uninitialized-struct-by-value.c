// expect: uninitialized points
// needs: instrumented build
// A struct of which nothing was written goes by value to a function.
struct Point { double x, y; };
static double norm(struct Point point) { return point.x * point.x + point.y * point.y; }
int main(void) {
  struct Point points[4] = {{1, 0}, {0, 1}, {1, 1}, {2, 0}};
  double sum = 0;
#ifdef FIXED
#pragma omp target map(to : points) map(tofrom : sum)
#else
#pragma omp target map(alloc : points) map(tofrom : sum)
#endif
  for (int i = 0; i < 4; i++) sum += norm(points[i]); // <- here
  return sum != 8;
}
