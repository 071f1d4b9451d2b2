// expect: clean
// An atomic write reads nothing, whatever its ordering, and neither does a store before a flush.
int main(void) {
  int flags[4];
  double level;
#pragma omp target map(from : flags, level)
  {
#pragma omp atomic write
    flags[0] = 1;
#pragma omp atomic write seq_cst
    flags[1] = 1;
    flags[2] = 1;
#pragma omp flush
    flags[3] = 0;
#pragma omp atomic
    flags[3]++;
#pragma omp atomic write release
    level = 1;
#pragma omp atomic
    level *= 2;
  }
  return flags[0] + flags[1] + flags[2] + flags[3] + level != 6;
}
