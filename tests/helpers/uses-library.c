// Calls the library that it is linked to, or else the one that the argument names.
#include "check.h"
#include <dlfcn.h>

int is_apart(void);

int main(int argc, char **argv) {
#ifdef LINKED
#pragma omp target
  ;
  CHECK(is_apart());
#else
  for (int round = 0; round < 3; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library && ((int (*)(void))dlsym(library, "is_apart"))() && !dlclose(library));
  }
#endif
}
