// Mappers: more components than MEMBER_OF can number, and the modifiers of their clause.
// reads on purpose: stale-device
// slow: each of its 50,000 copies is checked
#include "check.h"

typedef struct { int n; int *v; } Row;
#pragma omp declare mapper(Row r) map(r, r.v[0:r.n])

int main(void) {
  enum { ROWS = 25000 };
  Row *rows = malloc(ROWS * sizeof *rows);
  int *pool = calloc(ROWS, sizeof *pool);
  for (int r = 0; r < ROWS; r++) rows[r] = (Row){r % 100 != 0, r % 100 ? pool + r : NULL};
#pragma omp target map(tofrom : rows[0:ROWS])
  for (int r = 0; r < ROWS; r++)
    if (rows[r].v) rows[r].v[0] = r;
  for (int r = 0; r < ROWS; r++)
    CHECK(r % 100 ? pool[r] == r && rows[r].v == pool + r : !rows[r].v), CHECK(!PRESENT(pool + r));
  CHECK(!PRESENT(rows));

  int data[1] = {1}, seen;
  Row row = {1, data};
#pragma omp target enter data map(to : row)
#pragma omp target enter data map(to : row)
  data[0] = 2;
#pragma omp target map(tofrom : row) map(from : seen)
  seen = row.v[0];
  CHECK(seen == 1 && data[0] == 2);
#pragma omp target map(always, to : row) map(from : seen)
  seen = row.v[0]++;
#pragma omp target update from(row)
  CHECK(seen == 2 && data[0] == 3 && row.v == data);
#pragma omp target exit data map(delete : row)
  CHECK(!PRESENT(&row) && !PRESENT(data));
}
