// An allocator that stands in front of the C library's, and of offsim's hooks.
#include <stddef.h>

void *__libc_malloc(size_t);
void __libc_free(void *);

void *malloc(size_t len) { return __libc_malloc(len); }
void free(void *block) { __libc_free(block); }
