// GCC drops the items of each update here. The argument says which variables have changed by then.
#include <string.h>
int first, second;
#pragma acc declare create(first, second)
#pragma acc routine seq
__attribute__((noinline)) void set(void) { first = 2; }
int main(int argc, char **argv) {
  first = 1;
  if (strcmp(argv[1], "both-sides") == 0) {
#pragma acc serial
    set();
  } else {
    second = 1;
  }
#pragma acc update device(first)
}
