// Each update moves exactly the cells that its section names.
// reads on purpose: stale-device stale-host
#include "check.h"

int m[9][6], cube[4][5][6];
#pragma omp declare target to(cube)
struct { int before; short m[9][6]; } s;
char letters[9][6];

static int in(int index, int first, int count, int step) {
  return index >= first && (index - first) % step == 0 && (index - first) / step < count;
}

#define EACH(r, c) for (int r = 0; r < 9; r++) for (int c = 0; c < 6; c++)
#define PRAGMA(text) _Pragma(#text)
#define TRY(...) TRY_ON(m, __VA_ARGS__)
#define TRY_ON(m, r0, rn, rs, c0, cn, cs)                                            \
  memset(m, 0, sizeof m);                                                            \
  PRAGMA(omp target update from(m[r0:rn:rs][c0:cn:cs]))                              \
  EACH(r, c) CHECK(m[r][c] == (in(r, r0, rn, rs) && in(c, c0, cn, cs) ? 10 * r + c + 1 : 0))

int main(int argc, char **argv) {
  int two = argc + 1;
  EACH(r, c) m[r][c] = s.m[r][c] = letters[r][c] = 10 * r + c + 1;
#pragma omp target data map(to : m, s, letters)
  {
    TRY(1, 2, 1, 2, 3, 1);
    TRY(1, 2, 2, 1, 2, 2);
    TRY(2, 3, 3, 5, 1, 1);
    TRY(0, 9, 1, 0, 3, 2);
    TRY(0, 4, two, 1, 2, two);
    TRY(6, 2, two, 3, 2, two);

    // If the innermost count is known only at run time, clang does not say how many dimensions there are.
    for (int n = 0; n <= 5; n++) {
      TRY(0, 9, 1, 1, n, 1);
      TRY(1, 3, 2, 1, n, 1);
      TRY(0, 1, 1, 1, n, 1);
      TRY_ON(letters, 2, 3, 2, 1, n, 1);
    }

    // Earlier releases lose the place of a struct's member, and offsim tells the user to do this.
#if __clang_major__ < 22
    short(*rows)[6] = s.m;
    memset(s.m, 0, sizeof s.m);
#pragma omp target update from(rows[3:2:2][1:3:2])
    EACH(r, c) CHECK(s.m[r][c] == (in(r, 3, 2, 2) && in(c, 1, 3, 2) ? 10 * r + c + 1 : 0));
#else
    TRY_ON(s.m, 1, two, 1, 1, two, 1);
    TRY_ON(s.m, 0, 2, 2, 0, 2, 2);
    TRY_ON(s.m, 3, 2, two, 1, 3, 2);
#endif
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
