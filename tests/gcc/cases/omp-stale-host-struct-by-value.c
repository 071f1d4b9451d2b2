// expect: stale-host points
// needs: instrumented build
// The host passes a struct by value, which is no load of its own.
struct Point { double x, y; };

__attribute__((noipa)) static double width(struct Point point) { return point.x; }

int main(void) {
  struct Point points[4] = {{0, 0}};
  double total = 0;
#pragma omp target data map(to : points)
  {
#pragma omp target
    for (int i = 0; i < 4; i++) points[i] = (struct Point){1, 2};
#ifdef FIXED
#pragma omp target update from(points)
#endif
    for (int i = 0; i < 4; i++) total += width(points[i]); // <- here
  }
  return total != 4;
}
