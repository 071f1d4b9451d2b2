// Wastes transfers and allocations in each way that a profile knows.
enum { N = 1024 };
static double constant[N], unchanged[N], result[N];

int main(void) {
  for (int round = 0; round < 4; round++) {
#pragma omp target map(to : constant) map(tofrom : unchanged, result)
    for (int i = 0; i < N; i++) result[i] += constant[i] + unchanged[i] + 1;
  }
#pragma omp target data map(alloc : result)
  {
#pragma omp target
    for (int i = 0; i < N; i++) result[i] = i;
#pragma omp target update from(result)
#pragma omp target update from(result)
  }
}
