// An optimised build inlines `at`, whose one definition is in the other half of this file.
#pragma omp declare target
inline int at(const int *values, int index) { return values[index]; }
#ifdef DEFINITION
extern int at(const int *values, int index);
#endif
#pragma omp end declare target

#ifndef DEFINITION
int main(void) {
  int unsent[8] = {0}, unfetched[8] = {0};
#pragma omp target map(alloc : unsent) map(to : unfetched)
  unfetched[1] = at(unsent, 1) + 1;
  return at(unfetched, 1);
}
#endif
