// expect: oversized-section limits
// needs: instrumented build
// The section's second number is taken for its end, and not for its length.
static int limits[30], spare[30];
int main(void) {
  int first = 10, end = 30;
#ifdef FIXED
#pragma omp target map(to : limits[first:end - first]) map(from : spare)
#else
#pragma omp target map(to : limits[first:end]) map(from : spare) // <- here
#endif
  for (int i = 0; i < 30; i++) spare[i] = i < first ? 0 : limits[i];
  return spare[29];
}
