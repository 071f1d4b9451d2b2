// Has a directive of each sort that never runs, and a stale read whose line has markup.
int main(int count, char **arguments) {
  static double u[4], total;
#pragma omp target data map(to : u) // @mapped
  {
#pragma omp target teams distribute parallel for map(tofrom : total) reduction(+ : total) // @kernel
    for (int i = 0; i < 4; i++) total += u[i];
    u[1] = 2; // @store
    if (count > 1) {
#pragma omp target update to(u) // @update
#pragma omp target nowait // @region
      u[0] = 1;
#pragma omp taskwait
    }
#pragma omp target map(from : total) // @reader
    total = u[1] + sizeof "</pre><script>document.title='run'</script>";
  }
}
