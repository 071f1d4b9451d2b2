// The mapping and the stale read are each in a function that `main` calls.
#include <stdlib.h>

static double *new_matrix(int n) {
  double *cells = calloc(n, sizeof *cells);
#pragma omp target enter data map(to : cells[0:n])
  return cells;
}

static double decomp_lu(const double *matrix) { return matrix[0]; }

int main(void) {
  double *matrix = new_matrix(16);
#pragma omp target
  matrix[0] = 1;
  return decomp_lu(matrix) != 1;
}
