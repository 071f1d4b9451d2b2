// The blocking omp_target_* routines, between every pair of sides.
#include "check.h"

enum { LARGE = (9 << 20) + 3 };

int main(void) {
  int host = omp_get_initial_device();
  unsigned char *sent = malloc(LARGE), *received = calloc(LARGE, 1);
  for (int i = 0; i < LARGE; i++) sent[i] = i % 251;
  unsigned char *first = omp_target_alloc(LARGE + 5, 0), *second = omp_target_alloc(LARGE, 1);
  CHECK(!omp_target_memcpy(first, sent, LARGE, 5, 0, 0, host));
  CHECK(!omp_target_memcpy(second, first, LARGE, 0, 5, 1, 0));
  CHECK(omp_target_memset(second + 1, 7, 2, 1) == second + 1);
  CHECK(!omp_target_memcpy(received, second, LARGE, 0, 0, host, 1));
  sent[1] = sent[2] = 7;
  CHECK(!memcmp(sent, received, LARGE));

  int source[4][5][6], target[3][3][4] = {0};
  for (int i = 0; i < 120; i++) source[i / 30][i / 6 % 5][i % 6] = i;
  size_t volume[] = {2, 3, 2}, zero[] = {0, 0, 0}, from[] = {1, 2, 3}, to[] = {1, 0, 2};
  size_t source_shape[] = {4, 5, 6}, target_shape[] = {3, 3, 4};
  CHECK(omp_target_memcpy_rect(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, host) >= 3);
  CHECK(!omp_target_memcpy_rect(first, source, 4, 3, volume, zero, from, volume, source_shape, 0, host));
  CHECK(!omp_target_memcpy_rect(second, first, 4, 3, volume, from, zero, source_shape, volume, 1, 0));
  CHECK(!omp_target_memcpy_rect(received, second, 4, 3, volume, zero, from, volume, source_shape, host, 1));
  CHECK(!omp_target_memcpy_rect(target, received, 4, 3, volume, to, zero, target_shape, volume, host, host));
  for (int x = 0; x < 3; x++)
    for (int y = 0; y < 3; y++)
      for (int z = 0; z < 4; z++)
        CHECK(target[x][y][z] == (x >= 1 && z >= 2 ? source[x][y + 2][z + 1] : 0));

  int paired[2] = {1, 2};
  CHECK(!omp_target_associate_ptr(paired, first, sizeof paired, 16, 0));
  CHECK(!omp_target_associate_ptr(paired, first, sizeof paired, 16, 0));
  CHECK(omp_get_mapped_ptr(paired + 1, 0) == first + 20 && !omp_target_is_present(paired, 1));
#pragma omp target map(always, to : paired)
  paired[1] += 40;
#pragma omp target exit data map(delete : paired)
  CHECK(paired[1] == 2 && !omp_target_disassociate_ptr(paired, 0) && !PRESENT(paired));
  CHECK(!omp_target_memcpy(paired, first, sizeof paired, 0, 16, host, 0) && paired[1] == 42);

  char *text;
#pragma omp target map(from : text)
  text = strdup("from a kernel");
  CHECK(!omp_target_memcpy(received, text, 14, 0, 0, host, 0) && !strcmp((char *)received, "from a kernel"));

  CHECK(!omp_target_alloc(0, 0));
  omp_target_free(first, 0), omp_target_free(second, 1), omp_target_free(NULL, 0);
}
