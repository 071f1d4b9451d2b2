// Says where its region ran. With an argument, the region then waits for ever.
#include "check.h"
#include <unistd.h>

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif

int main(int argc, char **argv) {
  int host = getpid(), count = omp_get_num_devices();
#pragma omp target
  {
    printf("%s, %d devices\n", getpid() == host ? "in the host" : "apart", count);
    while (argc > 1) pause();
  }
}
