// Each update moves exactly the cells that its section names.
// reads on purpose: stale-device stale-host
#include "check.h"

int m[9][6], cube[4][5][6];
#pragma omp declare target to(cube)

static int in(int index, int first, int count, int step) {
  return index >= first && (index - first) % step == 0 && (index - first) / step < count;
}

#define EACH(r, c) for (int r = 0; r < 9; r++) for (int c = 0; c < 6; c++)
#define PRAGMA(text) _Pragma(#text)
#define TRY(r0, rn, rs, c0, cn, cs)                                                  \
  memset(m, 0, sizeof m);                                                            \
  PRAGMA(omp target update from(m[r0:rn:rs][c0:cn:cs]))                              \
  EACH(r, c) CHECK(m[r][c] == (in(r, r0, rn, rs) && in(c, c0, cn, cs) ? 10 * r + c + 1 : 0))

int main(int argc, char **argv) {
  int two = argc + 1;
  EACH(r, c) m[r][c] = 10 * r + c + 1;
#pragma omp target data map(to : m)
  {
    TRY(1, 2, 1, 2, 3, 1);
    TRY(1, 2, 2, 1, 2, 2);
    TRY(2, 3, 3, 5, 1, 1);
    TRY(0, 9, 1, 0, 3, 2);
    TRY(0, 4, two, 1, 2, two);
    TRY(6, 2, two, 3, 2, two);
  }

  // A global of the image, which lies outside the device's buffers.
  for (int i = 0; i < 120; i++) cube[i / 30][i / 6 % 5][i % 6] = 1;
#pragma omp target update to(cube[1:2:2][1:2:3][2:2])
  int wrong = 0;
#pragma omp target map(tofrom : wrong)
  for (int i = 0; i < 120; i++) {
    int x = i / 30, y = i / 6 % 5, z = i % 6;
    wrong += cube[x][y][z] != (in(x, 1, 2, 2) && in(y, 1, 2, 3) && in(z, 2, 2, 1));
  }
  CHECK(!wrong);
}
