// expect: host-access mesh.faces
// The faces are copied, but not the corners that each points at. The C library makes the access.
#include <stdlib.h>
#include <string.h>
struct Face { int count; int *corners; };
struct Mesh { int n; struct Face *faces; };
int main(int argc, char **argv) {
  struct Mesh mesh = {2, calloc(2, sizeof(struct Face))};
  for (int f = 0; f < 2; f++) mesh.faces[f] = (struct Face){99 + argc, malloc(100 * sizeof(int))};
#ifdef FIXED
#pragma omp target data map(to : mesh, mesh.faces[0:2])
#pragma omp target map(from : mesh.faces[1].corners[0:100])
#else
#pragma omp target map(to : mesh, mesh.faces[0:2])
#endif
  {
    memset(mesh.faces[1].corners, 0, mesh.faces[1].count * sizeof(int)); // <- here
    mesh.n = 1;
  }
  return mesh.faces[1].corners[99];
}
