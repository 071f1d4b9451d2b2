// Takes what the first argument names as far as the second says.
#include "check.h"

typedef struct Node { int value; struct Node *next; } Node;

// A mapper that calls itself, as a compiler emits one for a recursive type.
typedef void Mapper(void *, void *, void *, long, long, void *);
Mapper __tgt_push_mapper_component;
void __tgt_target_data_begin_mapper(void *, long, int, void **, void **, long *, long *, void *, Mapper **);
enum { TO = 1, PTR_AND_OBJ = 0x10 };

static void map_list(void *handle, void *base, void *begin, long size, long type, void *name) {
  Node *node = begin;
  __tgt_push_mapper_component(handle, base, begin, size, type, name);
  if (node->next) map_list(handle, &node->next, node->next, size, TO | PTR_AND_OBJ, name);
}

static void list(long len, int is_ring) {
  Node *nodes = calloc(2 * len, sizeof(Node));
  for (long i = 0; i < len; i++) nodes[2 * i] = (Node){1, i + 1 < len ? nodes + 2 * i + 2 : is_ring ? nodes : NULL};
  long size = sizeof(Node), type = TO, sum = 0;
  __tgt_target_data_begin_mapper(NULL, 0, 1, (void **)&nodes, (void **)&nodes, &size, &type, NULL, &(Mapper *){map_list});
  Node *first = omp_get_mapped_ptr(nodes, 0);
#pragma omp target map(sum) is_device_ptr(first)
  for (Node *node = first; node; node = node->next) sum += node->value;
  CHECK(sum == len);
}

#define TEN(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7) F(p##8) F(p##9)
#define HUNDRED(F, p) TEN(F, p##0) TEN(F, p##1) TEN(F, p##2) TEN(F, p##3) TEN(F, p##4) TEN(F, p##5) TEN(F, p##6) TEN(F, p##7) TEN(F, p##8) TEN(F, p##9)
#define THOUSAND(F) HUNDRED(F, a) HUNDRED(F, b) HUNDRED(F, c) HUNDRED(F, d) HUNDRED(F, e) HUNDRED(F, f) HUNDRED(F, g) HUNDRED(F, h) HUNDRED(F, i) HUNDRED(F, j)
#define DECLARE(name) int name = 1;
#define ADD(name) sum += name;

int main(int argc, char **argv) {
  long count = atol(argv[2]), sum = 0;
  if (!strcmp(argv[1], "list") || !strcmp(argv[1], "ring")) {
    list(count, !strcmp(argv[1], "ring"));
  } else if (!strcmp(argv[1], "arguments")) {
    THOUSAND(DECLARE)
#pragma omp target map(sum)
    { THOUSAND(ADD) }
    CHECK(sum == count);
  } else if (!strcmp(argv[1], "mappings")) {
    long *values = calloc(2 * count, sizeof(long));
    for (long i = 0; i < count; i++) {
#pragma omp target enter data map(to : values[2 * i:1])
    }
    CHECK(PRESENT(values) && PRESENT(values + 2 * count - 2));
  } else if (!strcmp(argv[1], "devices")) {
    for (int device = 0; device < count; device++) {
#pragma omp target device(device) map(sum)
      sum += omp_get_device_num() == device;
    }
    CHECK(sum == count);
  } else {
    size_t ones[64], zeros[64] = {0};
    for (int i = 0; i < 64; i++) ones[i] = 1;
    int host = omp_get_initial_device();
    return !!omp_target_memcpy_rect(omp_target_alloc(8, 0), &sum, 8, count, ones, zeros, zeros, ones, ones, 0, host);
  }
}
