// A library with a kernel and a global of its own.
int calls = 10;
#pragma omp declare target(calls)

int count_call(void) {
  int seen;
#pragma omp target map(from : seen)
  seen = ++calls;
  return seen - (calls != 10);
}
