// A kernel calls virtual functions of its own objects. From clang 23 it may also call those of a
// mapped object.
#include "check.h"

#pragma omp begin declare target
struct Shape {
  virtual int corners() const { return 0; }
};
struct Square : Shape {
  int corners() const override { return 4 + 100 * omp_get_device_num(); }
};
#pragma omp end declare target

int main() {
  for (int device = 0; device < 2; device++) {
    int corners = 0;
#pragma omp target device(device) map(from : corners)
    {
      Square own;
      Shape *volatile shape = &own;
      corners = shape->corners();
    }
    CHECK(corners == 4 + 100 * device);
#if __clang_major__ >= 23
    Square square;
    Shape *shape = &square;
#pragma omp target device(device) map(to : square) map(from : corners)
    corners = shape->corners();
    CHECK(corners == 4 + 100 * device);
#endif
  }
}
