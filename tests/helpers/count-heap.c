// A library to preload, which counts the calls of the allocator.
#include <stddef.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static _Atomic long calls;

long heap_calls(void) { return calls; }
void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return calls++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return calls++, __libc_realloc(block, size); }
int posix_memalign(void **block, size_t align, size_t size) { return calls++, !(*block = __libc_memalign(align, size)); }
