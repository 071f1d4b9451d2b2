// A library image, which registers its tables while it is loaded.
#include "support.h"

static int total;
static VarTable::Entry statics[] = {STATIC(total), END};

#if !HOST_LIBRARY
extern "C" int never_defined();
extern "C" int in_library(int x) { return x < 0 ? never_defined() : x + 100; }

static FuncTable::Entry entries[] = {
    ENTRY("accumulate", int x; Region r(o, {var(c_data, &x)}); x = total += x),
    ENTRY("total", Region r(o, {var(c_data, &total)})),
    END};
static Tables tables(entries, no_functions, statics);
#else
// `PROGRAM LIBRARY [SINK]`. With no sink of its own, it gets `offload_main`.
int main(int argc, char **argv) {
    Tables tables(no_functions, no_functions, statics);
    std::string library = image_of(argv[1]), sink = argc > 2 ? image_of(argv[2]) : "";
    CHECK(__offload_register_image(library.data()));
    CHECK(argc == 2 || __offload_register_image(sink.data()));
    // The device goes on without an image that it cannot load.
    std::string foreign = library;
    foreign[foreign.find("\177ELF") + 18] = 0;
    CHECK(argc > 2 || __offload_register_image(foreign.data()));
    for (int round = 0; round < 2; round++) {
        int x = 5;
        run("accumulate", {inout(x)});
        run("accumulate", {inout(x)});
        VarDesc v = var(c_data, &total, OUT, sizeof total, 1);
        v.flags.is_static = v.flags.is_static_dstn = 1;
        total = 0;
        run("total", {v});
        CHECK(x == 10 && total == 10);
        if (argc > 2) {
            run("linked", {inout(x)});
            CHECK(x == 110);
            break;
        }
        // Once it is loaded again, its statics start afresh.
        __offload_unregister_image(library.data());
        _Offload_status status;
        CHECK(!offload(acquire(&status), "accumulate", {inout(x)}) && status.result == OFFLOAD_ERROR);
        CHECK(__offload_register_image(library.data()));
    }
    puts("ok");
}
#endif
