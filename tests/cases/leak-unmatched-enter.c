// expect: leak v
// A routine enters and never exits. The caller's own pair of directives is balanced.
static void step(int *v) {
#pragma omp target enter data map(alloc : v[0:8]) // <- here
#pragma omp target
  v[0]++; // <- last use
#ifdef FIXED
#pragma omp target exit data map(release : v[0:8])
#endif
}
int main(void) {
  int x[8] = {0};
#pragma omp target enter data map(to : x)
  step(x);
#pragma omp target update from(x)
#pragma omp target exit data map(release : x)
  return x[0] != 1;
}
