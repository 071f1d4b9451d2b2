// Workloads for Intel's runtime. Each prints the median time of one offload, in seconds.
#include "support.h"

#include <chrono>

#if !HOST_LIBRARY
static FuncTable::Entry entries[] = {
    {"bump", (void *)bump<c_data_ptr>},
    {"bump_section", (void *)bump<c_cean_var_ptr>},
    ENTRY("empty", Region r(o, {})),
    ENTRY("block", static int a[16 << 20]; Region r(o, {var(c_data, a)}); a[0]++),
    END};

int main() {
    Tables tables(entries, no_functions, no_statics);
    __offload_target_main();
}
#else
static int runs;

// Batches last a millisecond or more, so that reading the clock does not count.
template <class F> static void measure(int batches, F body) {
    std::vector<double> seconds;
    for (int size = 1; (int)seconds.size() < batches;) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < size; i++) body(), runs++;
        double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        if (elapsed < 1e-3) size *= 2; else seconds.push_back(elapsed / size);
    }
    std::sort(seconds.begin(), seconds.end());
    printf("%g\n", seconds[batches / 2]);
}

static std::vector<int> large(16 << 20);
static int *p = large.data();
static long one = 1;

static const Case cases[] = {
    {"empty", [] { measure(51, [] { run("empty", {}); }); }},
    {"10000-ranges", [] {
         static long n = 19999;
         static Arr_Desc d = section(&p, sizeof(int), 0, n - 1, 2);
         measure(5, [] { run("bump_section", {var(c_cean_var_ptr, &d, INOUT, 4, 0, true, true), value(n)}); });
         CHECK(p[n - 1] == runs && p[n - 2] == 0); }},
    {"64MiB-new", [] {
         measure(7, [] { run("bump", {ints(p, large.size()), value(one)}); });
         CHECK(p[0] == runs); }},
    {"64MiB-resident", [] {
         run("bump", {var(c_data_ptr, &p, IN, 4, large.size(), true), value(one)});
         measure(7, [] { run("bump", {var(c_data_ptr, &p, INOUT, 4, large.size()), value(one)}); });
         CHECK(p[0] == runs); }},
    {"64MiB-by-value", [] {
         measure(7, [] { run("block", {var(c_data, p, INOUT, 64 << 20, 1)}); });
         CHECK(p[0] == runs); }},
};

int main(int argc, char **argv) { return run_case(cases, argc, argv); }
#endif
