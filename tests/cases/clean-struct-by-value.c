// expect: clean
// A struct goes by value to a function that never looks at its unwritten half.
struct Sample { double value, spare; };
static double twice(struct Sample sample) { return 2 * sample.value; }
int main(void) {
  struct Sample samples[8];
  double sum = 0;
#pragma omp target map(alloc : samples) map(tofrom : sum)
  {
    for (int i = 0; i < 8; i++) samples[i].value = i;
    for (int i = 0; i < 8; i++) sum += twice(samples[i]);
  }
  return sum != 56;
}
