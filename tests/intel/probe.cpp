// Each family of kinds and entry points, as a compiler would call them.
#include "support.h"

static int table[8];
static int triple(int x) { return 3 * x; }
static FuncTable::Entry functions[] = {{"triple", (void *)triple}, END};
static VarTable::Entry statics[] = {STATIC(table), END};

#if !HOST_LIBRARY
static FuncTable::Entry entries[] = {
    {"bump", (void *)bump<c_data_ptr>},
    {"bump_section", (void *)bump<c_cean_var_ptr>},
    ENTRY("empty", Region r(o, {})),
    ENTRY("empty_into", int *p; VarDesc v = var(c_data_ptr, nullptr); v.into = &p; Region r(o, {v})),
    ENTRY("die", _exit(3)),
    ENTRY("scalar", int x; Region r(o, {var(c_data, &x)}); usleep(5000); x++),
    ENTRY("local_section", int a[8] = {}; Region r(o, {var(c_cean_var, a)}); increment(a, 8)),
    ENTRY("static", Region r(o, {var(c_data, table)}); increment(table, 8)),
    ENTRY("static_section", int x; Region r(o, {var(c_cean_var, table), var(c_data, &x)}); x = table[4]),
    ENTRY("string", char *s; long n; Region r(o, {var(c_string_ptr, &s), var(c_data, &n)}); n = strlen(s)),
    ENTRY("call", int (*f)(int); int x; Region r(o, {var(c_func_ptr, &f), var(c_data, &x)}); x = f(x)),
    ENTRY("stack", int *frame; int x; Region r(o, {var(c_data_ptr, &frame), var(c_data, &x)}); x = ++*frame),
    ENTRY("rows", int *rows[2]; int **at = rows; Region r(o, {var(c_data_ptr_array, &at)});
          increment(rows[0], 4); increment(rows[1], 4)),
    ENTRY("dope", ArrDesc d; Region r(o, {var(c_dv, &d), var(c_dv_data, &d)});
          for (int i = 0; i < d.Dim[0].Extent; i++) ++*(int *)(d.Base + i * d.Dim[0].Mult)),
    ENTRY("sink_alloc", int *p; Region r(o, {var(c_data_ptr, &p)}); p = (int *)calloc(4, sizeof(int))),
    END};

int main() {
    Tables tables(entries, functions, statics);
    __offload_target_main();
}
#else
// GCC's library exports it only under its C++ name.
int liboffload_memcpy(void *, void *, size_t, size_t, size_t, int, int) asm("_Z17omp_target_memcpyPvS_mmmii");

static int a[8] = {0, 1, 2, 3, 4, 5, 6, 7}, *p = a, x = 7;
static long eight = 8, zero = 0;
static const void *tag = &tag;

static const Case cases[] = {
    {"empty", [] { run("empty", {}); }},
    {"entry-points", [] {
         VarDesc v = inout(x);
         int device = 0;
         CHECK(__offload_offload(acquire(), "scalar", 0, 1, &v, nullptr, 0, nullptr, nullptr, 0, nullptr));
         CHECK(__offload_offload1(__offload_target_acquire1(&device, __FILE__, __LINE__), "scalar", 0, 1, &v, nullptr, 0, nullptr, nullptr));
         CHECK(__offload_offload2(acquire(), "scalar", 0, 1, &v, nullptr, 0, nullptr, nullptr, 1, &v));
         CHECK(__offload_offload3(acquire(), "scalar", 0, 1, &v, nullptr, 0, nullptr, nullptr, 1, &v, {0}, nullptr));
         CHECK(x == 11); }},
    {"function-pointer", [] { auto f = triple; run("call", {var(c_func_ptr, &f, IN, 8, 1), inout(x)}); CHECK(x == 21); }},
    {"local-section", [] {  // neither a pointer nor a static, so it travels by value
         Arr_Desc d = section(a, sizeof(int), 1, 5, 2);
         run("local_section", {var(c_cean_var, &d, INOUT, 4, 0)});
         CHECK(a[0] == 0 && a[1] == 2 && a[2] == 2 && a[5] == 6 && a[6] == 6); }},
    {"stack-buffer", [] {
         char frame[64];
         VarDesc v[] = {var(c_data_ptr, frame, NOCOPY, 1, sizeof frame, true), var(c_data, &x, OUT, 4, 1)};
         v[0].flags.is_stack_buf = 1;
         for (int i = 1; i <= 3; i++) {
             CHECK(__offload_offload2(acquire(), "stack", 0, 2, v, nullptr, 0, nullptr, nullptr, 1, frame));
             CHECK(x == i);
         } }},
    {"signal-scalar", [] { run("scalar", {inout(x)}, &tag); await(tag); CHECK(x == 8); }},
    {"array", [] { run("bump", {ints(p, 8), value(eight)}); CHECK(a[0] == 1 && a[7] == 8); }},
    {"strided", [] {
         long n = 7;
         Arr_Desc d = section(&p, sizeof(int), 0, 6, 2);
         run("bump_section", {var(c_cean_var_ptr, &d, INOUT, 4, 0, true, true), value(n)});
         for (int i = 0; i < 8; i++) CHECK(a[i] == i + !(i % 2)); }},
    {"section-2d", [] {  // rows 1 and 3, columns 2..4, of an int[4][8]
         int m[4][8] = {}, *q = m[0];
         long n = 29;
         int64_t d[] = {(int64_t)&q, 2, 32, 0, 1, 3, 2, 4, 0, 2, 4, 1};
         run("bump_section", {var(c_cean_var_ptr, d, INOUT, 4, 0, true, true), value(n)});
         for (int i = 0; i < 32; i++) CHECK(q[i] == (i / 8 % 2 && i % 8 >= 2 && i % 8 <= 4)); }},
    {"string", [] {
         char text[] = "hello", *s = text;
         long n;
         run("string", {var(c_string_ptr, &s, IN, 0, 0, true, true), var(c_data, &n, OUT, 8, 1)});
         CHECK(n == 5); }},
    {"static", [] {
         VarDesc v = var(c_data, table, INOUT, sizeof table, 1);
         v.flags.is_static = v.flags.is_static_dstn = 1;
         table[7] = 4;
         run("static", {v});
         CHECK(table[0] == 1 && table[7] == 5); }},
    {"static-section", [] {
         Arr_Desc d = section(table, sizeof(int), 4, 5, 1);
         VarDesc v = var(c_cean_var, &d, IN, 4, 0);
         v.flags.is_static = v.flags.is_static_dstn = 1;
         table[4] = 44;
         run("static_section", {v, inout(x)});
         CHECK(x == 44); }},
    {"pointer-array", [] {
         int *rows[] = {a, a + 4};
         Arr_Desc d = section(rows, sizeof(int *), 0, 1, 1);
         VarDesc3 extra = {&d};
         extra.array_fields = c_data_ptr_array;
         run("rows", {var(c_data_ptr_array, &extra, INOUT, sizeof(int), 4, true, true)});
         CHECK(a[0] == 1 && a[7] == 8); }},
    {"dope-vector", [] {  // every other element
         ArrDesc d = {(int64_t)a, sizeof(int), 0, ArrDescFlagsDefined, 1, 0, {{4, 8, 1}}};
         run("dope", {var(c_dv, &d, IN, 48 + 24, 0), var(c_dv_data, &d, INOUT, 0, 0, true, true)});
         CHECK(a[0] == 1 && a[1] == 1 && a[6] == 7 && a[7] == 7); }},
    {"signal-array", [] { run("bump", {ints(p, 8), value(eight)}, &tag); await(tag); CHECK(a[7] == 8); }},
    {"stream", [] {
         _Offload_stream s = _Offload_stream_create(0, 2);
         VarDesc v[] = {ints(p, 8), value(eight)};
         OFFLOAD o = __offload_target_acquire2(TARGET_MIC, 0, 0, nullptr, __FILE__, __LINE__, (const void **)&s);
         CHECK(__offload_offload3(o, "bump", 0, 2, v, nullptr, 0, nullptr, nullptr, 0, nullptr, {0}, (const void **)&s));
         while (!_Offload_stream_completed(0, s)) usleep(100);
         CHECK(a[7] == 8); }},
    {"targetptr", [] {  // sink-only memory: allocate and fill, then read back and free
         int *remote = nullptr, back[8] = {}, *q = back;
         VarDesc up = var(c_data_ptr, &p, IN, 4, 8, true), down = var(c_data_ptr, &remote, OUT, 4, 8, false, true);
         up.into = &remote, down.into = &q;
         up.flags.targetptr = down.flags.targetptr = 1;
         run("empty_into", {up}, nullptr, true);
         CHECK(remote && remote != p);
         run("bump", {down, value(eight)});
         CHECK(back[0] == 1 && back[7] == 8); }},
    {"preallocated", [] {  // the sink allocates; the host learns the address, then uses it
         int *remote = nullptr;
         VarDesc v = var(c_data_ptr, &remote, NOCOPY, 4, 4, true);
         v.flags.preallocated = 1;
         run("sink_alloc", {v});
         CHECK(remote);
         v.alloc_if = 0, v.free_if = 1;
         run("bump", {v, value(zero)}); }},
    {"omp-query", [] { CHECK(omp_get_max_threads_target(TARGET_MIC, 0) > 0); }},
    {"omp-memcpy", [] {
         int host = omp_get_initial_device(), back[8] = {};
         void *remote = omp_target_alloc(sizeof a, 0);
         CHECK(remote);
         CHECK(!liboffload_memcpy(remote, a, sizeof a, 0, 0, 0, host));
         CHECK(!liboffload_memcpy(back, remote, sizeof a, 0, 0, host, 0));
         CHECK(back[7] == 7); }},
    {"sink-death", [] {
         _Offload_status status;
         CHECK(!__offload_offload1(acquire(&status), "die", 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
         CHECK(status.result == OFFLOAD_PROCESS_DIED); }},
};

int main(int argc, char **argv) {
    Tables tables(no_functions, functions, statics);
    return run_case(cases, argc, argv);
}
#endif
