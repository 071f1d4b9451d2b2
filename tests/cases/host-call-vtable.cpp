// expect: host-call shape
// help: vtable
// An object that the host has constructed points at the host's table of virtual functions.
struct Shape { virtual int sides() { return 3; } };
__attribute__((noinline)) int sides_of(Shape *shape) {
  int n = 0;
#pragma omp target map(to : shape[0:1]) map(from : n)
#ifdef FIXED
  n = shape->Shape::sides();
#else
  n = shape->sides(); // <- here
#endif
  return n;
}
int main() { return sides_of(new Shape) != 3; }
