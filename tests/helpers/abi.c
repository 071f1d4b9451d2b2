// Calls the library by hand, in the way that the argument names.
#include "check.h"
#include <stdint.h>
#include <unistd.h>

struct Arguments { uint32_t version, count; void *bases, *begins, *sizes, *types, *names, *mappers; uint64_t trips, flags, rest[4]; };
struct Entry { uint64_t zero; uint16_t version, kind; uint32_t flags; void *address, *name; uint64_t rest[3]; };
struct Image { char *start, *end; void *entries[2]; };
struct Binary { int image_count; struct Image *images; void *entries[2]; };
int __tgt_target_kernel(void *, int64_t, int, int, void *, struct Arguments *);
void __tgt_register_lib(struct Binary *), __tgt_register_requires(int64_t), __tgt_target_nowait_query(void **);
void __tgt_init_all_rtls(void), ompx_dump_mapping_tables(void);
void *llvm_omp_target_lock_mem(void *, size_t, int), llvm_omp_target_unlock_mem(void *, int);
void **__kmpc_omp_get_target_async_handle_ptr(int);
int __kmpc_global_thread_num(void *), __tgt_print_device_info(int64_t);
extern void *__start_omp_offloading_entries[];

static int is(const char *way, char **argv) { return !strcmp(way, argv[1]); }

/// Says whether the kernel was left pending.
static int launch(void *kernel, struct Arguments *arguments) {
  int failed = __tgt_target_kernel(NULL, -1, -1, 0, kernel, arguments);
  return !failed && *__kmpc_omp_get_target_async_handle_ptr(__kmpc_global_thread_num(NULL));
}

int main(int argc, char **argv) {
  int value = 1;
  if (argc > 2) {
#pragma omp target map(value)
    usleep(200000), value += 1;
  }
  void *kernel = __start_omp_offloading_entries[0], *pointers[] = {NULL, &value};
  int64_t sizes[] = {8, 4}, types[] = {0x120, 0x23};
  // Before version 3 the runtime adds no first argument, so the caller passes that one too.
  struct Arguments old = {1, 2, pointers, pointers, sizes, types};
  struct Arguments new = {3, 1, pointers + 1, pointers + 1, sizes + 1, types + 1};

  if (is("versions", argv)) {
    for (; old.version <= 2; old.version++) CHECK(!__tgt_target_kernel(NULL, -1, -1, 0, kernel, &old));
    CHECK(!__tgt_target_kernel(NULL, -1, -1, 0, kernel, &new) && value == 4);
  } else if (is("nowait", argv)) {
    int was_pending, was_pending_in_tied, seen;
    new.flags = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
      // Target tasks go to libomp's helpers from now on.
#pragma omp task depend(out : seen)
      {}
      // A target task, whose body stays on the host.
#pragma omp target if (0) nowait depend(out : value) map(was_pending, new)
      was_pending = launch(kernel, &new);
#pragma omp task depend(in : value) shared(value, seen)
      seen = value, was_pending_in_tied = launch(kernel, &new);
    }
    CHECK(was_pending && seen == 2 && !was_pending_in_tied && value == 3);
  } else if (is("all-devices", argv)) {
    __tgt_init_all_rtls(), ompx_dump_mapping_tables();
  } else if (is("bad-locks", argv)) {
    CHECK(llvm_omp_target_lock_mem(sizes, 8, 0) && !llvm_omp_target_lock_mem(sizes, 16, 0));
    llvm_omp_target_unlock_mem(sizes, 0), llvm_omp_target_unlock_mem(sizes, 0);
  } else if (is("freed-shared", argv)) {
    int *shared = omp_alloc(4, llvm_omp_target_shared_mem_alloc);
    omp_free(shared, llvm_omp_target_shared_mem_alloc), *shared = 1;
  } else if (is("reverse-offload", argv)) {
    __tgt_register_requires(2), __tgt_print_device_info(0);
  } else if (is("no-handle", argv)) {
    __tgt_target_nowait_query(pointers);
  } else if (is("version-4", argv)) {
    new.version = 4, __tgt_target_kernel(NULL, -1, -1, 0, kernel, &new);
  } else if (is("entry-version", argv)) {
    struct Entry entry = {0, 2, 1};
    __tgt_register_lib(&(struct Binary){1, &(struct Image){"code", "code" + 4}, {&entry, &entry + 1}});
    __tgt_target_kernel(NULL, -1, -1, 0, kernel, &new);
  } else if (is("mixed-requires", argv)) {
    __tgt_register_requires(1), __tgt_register_requires(8);
  } else if (is("late-requires", argv)) {
    __tgt_target_kernel(NULL, -1, -1, 0, kernel, &new), __tgt_register_requires(8);
    __tgt_target_kernel(NULL, -1, -1, 0, kernel, &new);
  }
}
