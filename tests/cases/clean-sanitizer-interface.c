// expect: clean
// Libraries call AddressSanitizer's public functions when they see that it is on.
#include <stddef.h>
#if __has_feature(address_sanitizer)
void __asan_poison_memory_region(void const volatile *, size_t);
void *__asan_region_is_poisoned(void *, size_t);
void __lsan_ignore_object(const void *);
#define RESERVE(p, n) (__lsan_ignore_object(p), __asan_poison_memory_region(p, n), __asan_region_is_poisoned(p, 0))
#else
#define RESERVE(p, n) NULL
#endif
char pool[64];
int main(void) {
  int result = 1;
#pragma omp target map(from : result)
  result = 0;
  return result || RESERVE(pool, sizeof pool);
}
