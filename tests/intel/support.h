// Hand-made descriptors and tables, on GCC's own headers. A file that includes this is compiled
// twice: with HOST_LIBRARY=1 for the host, and with HOST_LIBRARY=0 for the sink.
#pragma once
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <unistd.h>
#include <vector>

#if HOST_LIBRARY
#include "compiler_if_host.h"
#else
#include "compiler_if_target.h"
#endif

#define CHECK(c) do { if (!(c)) { printf("WRONG: %s (line %d)\n", #c, __LINE__); exit(1); } } while (0)
#define END {(const char *)-1}

enum { NOCOPY, IN, OUT, INOUT };

inline VarDesc var(int kind, void *ptr, int direction = NOCOPY, int64_t size = 0, int64_t count = 0,
                   bool alloc = false, bool release = false) {
    VarDesc v = {};
    v.type.src = v.type.dst = kind;
    v.direction.bits = direction;
    v.ptr = ptr, v.size = size, v.count = count, v.alloc_if = alloc, v.free_if = release;
    return v;
}

// A module's tables, which are registered for as long as this lives.
struct Tables {
    FuncList::Node entries, functions;
    VarList::Node statics;
    Tables(FuncTable::Entry *e, FuncTable::Entry *f, VarTable::Entry *s)
        : entries{{e, -1}}, functions{{f, -1}}, statics{{s}} {
        __offload_set_version(OFFLOAD_VERSION_17);
        __offload_register_tables(&entries, &functions, &statics);
    }
    ~Tables() { __offload_unregister_tables(&entries, &functions, &statics); }
};
static FuncTable::Entry no_functions[] = {END};
static VarTable::Entry no_statics[] = {END};

#if !HOST_LIBRARY
#define STATIC(variable) {#variable, &variable}
#define ENTRY(name, ...) {name, (void *)+[](OFFLOAD o) { __VA_ARGS__; }}

// The sink gives only kinds and addresses. The rest comes from the host.
struct Region {
    OFFLOAD o;
    Region(OFFLOAD o, std::vector<VarDesc> v) : o(o) { __offload_target_enter(o, v.size(), v.data(), nullptr); }
    ~Region() { __offload_target_leave(o); }
};

inline void increment(int *p, long n) { while (n--) p[n]++; }

template <int Kind> void bump(OFFLOAD o) {
    int *p; long n;
    Region r(o, {var(Kind, &p), var(c_data, &n)});
    increment(p, n);
}
#else
#define STATIC(variable) {#variable, &variable, 0, sizeof variable}

extern "C" bool __offload_register_image(const void *);
extern "C" void __offload_unregister_image(const void *);

// The file's length, its name, and its bytes.
inline std::string image_of(const std::string &path) {
    std::ifstream in(path, std::ios::binary);
    std::string elf{std::istreambuf_iterator<char>(in), {}};
    int64_t size = elf.size();
    return std::string((char *)&size, sizeof size) + path.substr(path.rfind('/') + 1) + '\0' + elf;
}

inline OFFLOAD acquire(_Offload_status *status = nullptr, int device = 0) {
    OFFLOAD o = __offload_target_acquire(TARGET_MIC, device, 0, status, "program.c", 12);
    CHECK(o);
    return o;
}
inline bool offload(OFFLOAD o, const char *name, std::vector<VarDesc> v, const void **signal = nullptr,
                    bool transfer_only = false) {
    return __offload_offload1(o, name, transfer_only, v.size(), v.data(), nullptr, 0, nullptr, signal);
}
inline void run(const char *name, std::vector<VarDesc> v, const void **signal = nullptr, bool transfer_only = false) {
    CHECK(offload(acquire(), name, v, signal, transfer_only));
}
inline void await(const void *tag) {
    CHECK(__offload_offload1(acquire(), "empty", 1, 0, nullptr, nullptr, 1, &tag, nullptr));
}

inline VarDesc value(long &n) { return var(c_data, &n, IN, sizeof n, 1); }
inline VarDesc inout(int &x) { return var(c_data, &x, INOUT, sizeof x, 1); }
inline VarDesc ints(int *&p, long n) { return var(c_data_ptr, &p, INOUT, sizeof *p, n, true, true); }
inline Arr_Desc section(void *base, int64_t size, int64_t first, int64_t last, int64_t step) {
    return {(int64_t)base, 1, {{size, 0, first, last, step}}};
}

// GCC's runtime leaves the emulator's shared memory behind.
inline void remove_emulator_files() {
    for (int fd = 3; fd < 256; fd++) {
        char path[128] = {};
        std::string link = "/proc/self/fd/" + std::to_string(fd);
        if (readlink(link.c_str(), path, sizeof path - 1) > 0 && !strncmp(path, "/dev/shm/offload_shm_", 21)) unlink(path);
    }
}

struct Case { const char *name; void (*body)(); };
static char **arguments;

// `PROGRAM` lists the cases, and `PROGRAM SINK CASE ARGUMENTS...` runs one.
template <size_t N> int run_case(const Case (&cases)[N], int argc, char **argv) {
    if (argc < 3) {
        for (const Case &c : cases) puts(c.name);
        return 0;
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);
    arguments = argv + 3;
    const Case *found = std::find_if(cases, cases + N, [&](const Case &c) { return !strcmp(c.name, argv[2]); });
    CHECK(found != cases + N);
    std::string image = image_of(argv[1]);
    __offload_register_image(image.data());
    found->body();
    remove_emulator_files();
    __offload_unregister_image(image.data());
    puts("ok");
    return 0;
}
#endif
