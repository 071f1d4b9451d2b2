// Registers a copy of its own image, damaged as the argument says, and then offloads.
#include "check.h"
#include <elf.h>
#include <stdint.h>

struct Image { char *start, *end; void *entries[2]; };
struct Binary { int image_count; struct Image *images; void *entries[2]; };
void __tgt_register_lib(struct Binary *);

int main(int argc, char **argv) {
  static char file[1 << 20];
  size_t size = fread(file, 1, sizeof file, fopen("/proc/self/exe", "r"));
  char *container = memmem(file, size, (char[]){0x10, 0xFF, 0x10, 0xAD, 1, 0, 0, 0}, 8);
  char *elf = memmem(container, file + size - container, ELFMAG, SELFMAG);
  struct Image image = {elf, container + *(uint64_t *)(container + 8)};

  if (!strcmp(argv[1], "container")) image.start = container;
  if (!strcmp(argv[1], "short-container")) image = (struct Image){container, elf + 100};
  if (!strcmp(argv[1], "garbage")) elf[0] = 0;
  if (!strcmp(argv[1], "short-header")) image.end = elf + 20;
  if (!strcmp(argv[1], "truncated")) image.end = elf + 1000;
  if (!strcmp(argv[1], "gpu")) ((Elf64_Ehdr *)elf)->e_machine = EM_CUDA;
  if (!strcmp(argv[1], "missing-library")) *(char *)memmem(elf, image.end - elf, "libc.so.6", 9) = 'X';
  __tgt_register_lib(&(struct Binary){1, &image});
#pragma omp target
  ;
}
