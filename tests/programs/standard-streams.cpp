// A kernel can name the standard streams.
// stdout: host|C 1|C++ 2.5|host again
#include "check.h"
#include <iostream>

int main() {
  std::cout << "host\n";
#pragma omp target
  {
    fprintf(stdout, "C %d\n", 1);
    fflush(stderr);
    std::cout << "C++ " << 2.5 << std::endl;
  }
  std::cout << "host again\n";
}
