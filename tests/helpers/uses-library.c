// Calls the library that it is linked to, or else the one that the argument names.
#include "check.h"
#include <dlfcn.h>
#include <sys/resource.h>

int is_apart(void);

int main(int argc, char **argv) {
#ifdef LINKED
#pragma omp target
  ;
  CHECK(is_apart());
#else
  // Fewer descriptors than rounds, for the device too.
  CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
  for (int round = 0; round < 50; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library && ((int (*)(void))dlsym(library, "is_apart"))() && !dlclose(library));
  }
#endif
}
