// expect: out-of-bounds density
// A member function maps one plane of a cube, and runs through all of it on several threads.
struct Cube {
  int side = 64;
  double *density = new double[64 * 64 * 64]();
  void fill() {
#ifdef FIXED
#pragma omp target teams distribute parallel for map(tofrom : density[0:side * side * side])
#else
#pragma omp target teams distribute parallel for map(tofrom : density[0:side * side])
#endif
    for (int i = 0; i < 64 * 64 * 64; i++)
      density[i] = 1; // <- here
  }
};
int main() {
  Cube cube;
  cube.fill();
  return cube.density[64 * 64 * 64 - 1] != 1;
}
