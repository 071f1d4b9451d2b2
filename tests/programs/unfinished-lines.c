// stdout: host device host device
// Output keeps its order within a line too.
#include <stdio.h>

int main(void) {
  for (int i = 0; i < 2; i++) {
    printf(i ? " host" : "host");
#pragma omp target
    printf(" device");
  }
}
