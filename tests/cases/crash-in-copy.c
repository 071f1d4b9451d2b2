// expect: crash pages
// message: could not read `pages[4096]`
// A section runs into a page that the host cannot read.
#include <sys/mman.h>
int main(void) {
  char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifndef FIXED
  mprotect(pages + 4096, 4096, PROT_NONE);
#endif
#pragma omp target data map(to : pages[0:8192]) // <- here
  {}
}
