// expect: clean
// Accesses with odd sizes and alignments end just where their buffers do.
struct __attribute__((packed)) Record { char tag; long value; };
typedef float Wide __attribute__((vector_size(32), aligned(4)));
int main(void) {
  long double exact[3];
  struct Record records[3];
  float lanes[9] = {0};
#pragma omp target map(from : exact, records, lanes[1:8])
  {
    for (int i = 0; i < 3; i++) exact[i] = i, records[i].value = i;
    *(Wide *)(lanes + 1) = (Wide){1, 1, 1, 1, 1, 1, 1, exact[2] + records[2].value};
  }
  return exact[2] != 2 || records[2].value != 2 || lanes[8] != 4 || lanes[4] != 1;
}
