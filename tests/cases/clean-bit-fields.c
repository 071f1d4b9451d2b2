// expect: clean
// A store to a bit-field first loads its unit, which nothing has written yet.
struct Flags { unsigned kind : 3, level : 9, is_set : 1; };
#define SET(item, value) ((item).level = (value))
int main(void) {
  struct Flags flags[32], other[32];
#pragma omp target map(from : flags, other)
  for (int i = 0; i < 32; i++) {
    flags[i].kind = i & 7;
    flags[i].level = i;
    SET(other[i], 2 * i);
  }
  return flags[9].kind != 1 || flags[9].level != 9 || other[9].level != 18;
}
