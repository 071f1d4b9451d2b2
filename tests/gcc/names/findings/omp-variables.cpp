// Data of every sort is left on the device, so that each item is named in a finding.
// says: `#pragma omp target exit data map(delete: heap[2:6],
// says: matrix[1:2],
// says: table[0:10])`
// says: delete: part[1:3])
// says: delete: this->values[0:4])
// says: delete: list->next->values[0:4])
// says: `rows[2]` is still mapped
#include <cstdlib>
namespace store { double table[10]; }
struct Node {
  Node *next;
  double *values;
  __attribute__((noinline)) void send() {
#pragma omp target enter data map(alloc : values[0:4]) // <- here
  }
};
__attribute__((noinline)) void send(double *part) {
#pragma omp target enter data map(alloc : part[1:3]) // <- here
}
static double *numbers() { return (double *)calloc(8, sizeof(double)); }
int main() {
  using store::table;
  double *heap = numbers(), matrix[4][3], *rows[] = {numbers(), numbers(), numbers()};
  Node last = {nullptr, numbers()}, *volatile list = new Node{new Node{nullptr, numbers()}, numbers()};
#pragma omp target enter data map(alloc : table, heap[2:6], matrix[1:2]) // <- here
#pragma omp target enter data map(alloc : list->next->values[0:4]) // <- here
#pragma omp target enter data map(alloc : rows[2][0:8]) // <- here
  double *other = numbers();
  send(other);
  last.send();
  return other[0] + list->values[0];
}
