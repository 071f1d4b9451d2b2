// Members, attached pointers, and the alignment of what is mapped.
// reads on purpose: stale-host stale-device
#include "check.h"
#include <stdint.h>

struct Grid { char tag; int n; double *cells; int after; struct Grid *next; };
struct Wide { _Alignas(256) char head[100]; int tail; };
int *global;

int main(void) {
  double cells[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  struct Grid inner = {'i', 2, cells + 6}, grid = {'g', 4, cells, 9, &inner};
#pragma omp target map(to : grid.n) map(tofrom : grid.cells[1:3], grid.after)
  grid.cells[2] += grid.n, grid.after++;
  CHECK(cells[2] == 6 && grid.after == 10 && grid.cells == cells && !PRESENT(&grid.n));

#pragma omp target map(tofrom : grid.next[0:1], grid.next->cells[0:2])
  grid.next->cells[1] = grid.next->n++;
  CHECK(cells[7] == 2 && inner.n == 3 && inner.cells == cells + 6 && grid.next == &inner);
  CHECK(!PRESENT(&inner) && !PRESENT(&grid.next));

  // No copy of the struct, in either direction, disturbs the pointer on either side.
#pragma omp target data map(tofrom : grid, grid.cells[0:4])
  {
    grid.n = 1;
#pragma omp target update to(grid)
#pragma omp target map(always, tofrom : grid)
    grid.cells[0] = grid.n++;
#pragma omp target update from(grid)
    CHECK(grid.cells == cells && grid.n == 2 && cells[0] == 0);
  }
  CHECK(cells[0] == 1 && grid.cells == cells);

  int values[2] = {0};
  global = values;
#pragma omp target map(tofrom : global[0:2])
  global[1] = 5;
  CHECK(values[1] == 5 && global == values && !PRESENT(&global));

  struct Wide wide, other;
  uintptr_t whole, part;
#pragma omp target map(alloc : wide, other.tail) map(from : whole, part)
  whole = (uintptr_t)&wide, part = (uintptr_t)&other.tail - 100;
  CHECK(whole % 256 == 0 && part % 256 == 0);
}
