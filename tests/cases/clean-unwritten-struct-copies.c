// expect: clean
// Structs that nothing wrote are copied about, and each copy is written before it is read.
#include <stdio.h>
struct Cell { int id; unsigned kind : 3, level : 9; char name[8]; };
int main(void) {
  struct Cell spare[8], cells[8];
#pragma omp target map(alloc : spare) map(from : cells)
  for (int i = 0; i < 8; i++) {
    struct Cell cell = spare[i];
    cell.id = i;
    cell.kind = 1;
    cell.level = 2;
    snprintf(cell.name, sizeof cell.name, "%d", i);
    cell.id += cell.name[0] - '0';
    cells[i] = spare[i];
    cells[i] = cell;
  }
  return cells[3].id + cells[3].level != 8;
}
