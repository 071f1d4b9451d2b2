// expect: uninitialized points
// needs: instrumented build
// A kernel copies whole structs out of an array that nothing wrote, and then uses the copies.
struct Point { double x, y, z; };
int main(void) {
  struct Point points[8] = {{1, 2, 3}};
  double sum = 0;
#ifdef FIXED
#pragma omp target map(to : points) map(tofrom : sum)
#else
#pragma omp target map(alloc : points) map(tofrom : sum)
#endif
  for (int i = 0; i < 8; i++) {
    struct Point point = points[i];
    sum += point.y; // <- here
  }
  return sum != 2;
}
