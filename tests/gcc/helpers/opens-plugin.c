// Opens the library twice, in a program that does not use libgomp itself.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    int (*count_call)(void) = dlsym(library, "count_call");
    printf("%d ", count_call());
    printf("%d ", count_call());
    dlclose(library);
  }
}
