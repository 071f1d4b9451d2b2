// expect: clean
// Globals whose two copies differ by right: pointers to data, to text and to a function.
#pragma omp declare target
int table[4] = {1, 2, 3, 4}, *middle = table + 2;
const char *label = "abc";
static int square(int x) { return x * x; }
int (*apply)(int) = square;
#pragma omp end declare target
int main() {
  int sum = 0;
  table[2] = 30;
#pragma omp target update to(table)
#pragma omp target map(tofrom : sum)
  sum = *middle + label[1] + apply(3) + table[0]++;
#pragma omp target update from(table)
  return sum != 30 + 'b' + 9 + 1 || table[0] != 2 || *middle != 30;
}
