// A sink that the loader cannot start without the image of library.cpp.
#include "support.h"

extern "C" int in_library(int);

static FuncTable::Entry entries[] = {
    ENTRY("linked", int x; Region r(o, {var(c_data, &x)}); x = in_library(x)),
    END};

int main() {
    Tables tables(entries, no_functions, no_statics);
    __offload_target_main();
}
