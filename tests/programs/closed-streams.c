// A standard stream that the program has closed stays closed, on both sides.
#include "check.h"
#include <unistd.h>

int main(void) {
  close(STDIN_FILENO), close(STDOUT_FILENO);
  long written;
#pragma omp target map(from : written)
  written = write(STDIN_FILENO, "x", 1) + write(STDOUT_FILENO, "x", 1);
  CHECK(written == -2 && write(STDIN_FILENO, "x", 1) == -1 && write(STDOUT_FILENO, "x", 1) == -1);
}
