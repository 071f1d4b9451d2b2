// expect: host-access window
// length: 8
// A deferred region on the second device gets a bare pointer to the host's stack.
int main() {
  long storage[8] = {5}, *window = storage, got = 0;
#ifdef FIXED
#pragma omp target nowait device(1) map(from : got) map(to : window[0:8])
#else
#pragma omp target nowait device(1) map(from : got)
#endif
  got = window[0]; // <- here
#pragma omp taskwait
  return got != 5;
}
