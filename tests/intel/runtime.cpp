// The rest of the interface, and users' mistakes. A case in `cases` checks itself; the test looks
// at what each prints, and at how it ends.
#include "support.h"

#include <atomic>
#include <cerrno>
#include <csignal>

#if !HOST_LIBRARY
static FuncTable::Entry entries[] = {
    {"bump", (void *)bump<c_data_ptr>},
    ENTRY("empty", Region r(o, {})),
    ENTRY("scalar", int x; Region r(o, {var(c_data, &x)}); x++),
    ENTRY("print", Region r(o, {}); printf("kernel ")),
    ENTRY("crash", Region r(o, {}); raise(SIGKILL)),
    ENTRY("slow", int x; Region r(o, {var(c_data, &x)}); usleep(50000); x++),
    ENTRY("identity", int n[4]; Region r(o, {var(c_data, n)}); n[0] = _Offload_get_device_number();
          n[1] = _Offload_get_physical_device_number(); n[2] = _Offload_number_of_devices(); n[3] = getpid()),
    ENTRY("threads", int x; Region r(o, {var(c_data, &x)}); x = omp_get_max_threads_target(TARGET_MIC, 0)),
    ENTRY("follow", int *p; Region r(o, {var(c_void_ptr, &p)}); ++*p),
    ENTRY("farewell", Region r(o, {}); atexit([] { puts("sink's exit handler"); })),
    END};

int main() {
    Tables tables(entries, no_functions, no_statics);
    __offload_target_main();
}
#else
#include "orsl-lite/include/orsl-lite.h"

extern "C" {
bool __offload_target_image_is_executable(const void *);
void __offload_register_task_callback(void (*)(void *));
void __offload_console_trace(int);

void __dbg_target_so_loaded() { printf("loaded %d %s\n", __dbg_target_id, __dbg_target_exe_name); }
void __dbg_target_so_unloaded() { puts("unloaded"); }
int for__continue_traceback(int result) { return printf("traceback %d\n", result); }
}

static int a[8] = {0, 1, 2, 3, 4, 5, 6, 7}, *p = a, x = 7, identity[4];
static long eight = 8;
static const void *tag = &tag;
static _Offload_status status;

static void identify(int device) { CHECK(offload(acquire(nullptr, device), "identity", {var(c_data, identity, OUT, 16, 1)})); }
static VarDesc unmapped() { return var(c_data_ptr, &p, IN, 4, 8); }

// It is refused, and the next offload works.
static void refuse(const char *entry, int count, VarDesc *vars) {
    CHECK(!__offload_offload1(acquire(&status), entry, 0, count, vars, nullptr, 0, nullptr, nullptr));
    CHECK(status.result == OFFLOAD_ERROR);
    int before = x;
    run("scalar", {inout(x)});
    CHECK(x == before + 1);
}
static void refuse(VarDesc v) { refuse("empty", 1, &v); }

static const Case cases[] = {
    {"huge-values", [] {
         refuse(var(c_dv, a, IN, 1L << 60, 1));
         CHECK(!offload(acquire(&status), "scalar", {var(c_data, &x, IN, 1L << 60, 1)}, &tag)); }},
    {"missing-wait", [] {
         run("scalar", {inout(x)}, &tag);
         usleep(20000);
         printf("%d ", x);
         await(tag);
         printf("%d ", x); }},
    {"status", [] {
         CHECK(offload(acquire(&status, 3), "bump", {ints(p, 8), value(eight)}));
         CHECK(status.result == OFFLOAD_SUCCESS && status.device_number == 1);
         CHECK(status.data_sent == 40 && status.data_received == 32);
         CHECK(!__offload_target_acquire(TARGET_HOST, 0, 0, &status, __FILE__, __LINE__));
         CHECK(status.result == OFFLOAD_DISABLED); }},
    {"identity", [] {
         CHECK(_Offload_get_device_number() == -1 && _Offload_number_of_devices() == 2);
         identify(1);
         CHECK(identity[0] == 1 && identity[1] == 1 && identity[2] == 2 && identity[3] != getpid());
         omp_set_default_device(1);
         CHECK(offload(__offload_target_acquire1(nullptr, "", 0), "identity", {var(c_data, identity, OUT, 16, 1)}));
         CHECK(identity[0] == 1); }},
    {"routines", [] {
         omp_set_num_threads_target(TARGET_MIC, 0, 5);
         run("threads", {inout(x)});
         CHECK(x == 5 && omp_get_max_threads_target(TARGET_MIC, 0) == 5);
         omp_set_dynamic_target(TARGET_MIC, 0, 1);
         CHECK(omp_get_dynamic_target(TARGET_MIC, 0) && !omp_get_dynamic_target(TARGET_MIC, 1));
         omp_sched_t kind;
         omp_set_schedule_target(TARGET_MIC, 0, omp_sched_guided, 9);
         omp_get_schedule_target(TARGET_MIC, 0, &kind, &x);
         CHECK(kind == omp_sched_guided && x == 9);
         omp_lock_target_t lock;
         omp_init_lock_target(TARGET_MIC, 0, &lock);
         CHECK(omp_test_lock_target(TARGET_MIC, 0, &lock) && !omp_test_lock_target(TARGET_MIC, 0, &lock));
         omp_unset_lock_target(TARGET_MIC, 0, &lock);
         CHECK(omp_test_lock_target(TARGET_MIC, 0, &lock));
         omp_nest_lock_target_t nested;
         omp_init_nest_lock_target(TARGET_MIC, 0, &nested);
         omp_set_nest_lock_target(TARGET_MIC, 0, &nested);
         CHECK(omp_test_nest_lock_target(TARGET_MIC, 0, &nested) == 2); }},
    {"associations", [] {
         void *remote = omp_target_alloc(sizeof a, 0), *host, *device;
         int back[2][2] = {}, is_static;
         uint64_t length, offset;
         CHECK(!omp_target_is_present(a, 0) && !omp_target_associate_ptr(a, remote, sizeof a, 0, 0));
         CHECK(omp_target_is_present(a + 7, 0) && !omp_target_is_present(a, 1));
         CHECK(_Offload_find_associated_mic_memory(0, a + 2, &host, &length, &device, &offset, &is_static));
         CHECK(host == a && length == sizeof a && device == remote);
         run("bump", {var(c_data_ptr, &p, IN, 4, 8), value(eight)});
         size_t volume[] = {2, 2}, zeros[] = {0, 0}, corner[] = {0, 1}, extents[] = {2, 4};
         CHECK(!omp_target_memcpy_rect(back, remote, 4, 2, volume, zeros, corner, volume, extents, -1, 0));
         CHECK(back[0][0] == 2 && back[0][1] == 3 && back[1][0] == 6 && back[1][1] == 7);
         CHECK(!omp_target_disassociate_ptr(a, 0) && !omp_target_is_present(a, 0));
         omp_target_free(remote, 0); }},
    {"task-callback", [] {
         static std::atomic<void *> ended;
         __offload_register_task_callback([](void *task) { ended = task; });
         VarDesc v = inout(x);
         OffloadFlags flags = {};
         flags.bits.omp_async = 1;
         CHECK(__offload_offload3(acquire(), "slow", 0, 1, &v, nullptr, 0, nullptr, &tag, 0, nullptr, flags, nullptr));
         while (!ended) usleep(100);
         CHECK(ended == &tag && x == 8); }},
    {"streams", [] {
         _Offload_stream s = _Offload_stream_create(1, 1000);
         const void **stream = (const void **)&s;
         VarDesc v = inout(x);
         auto on_stream = [&] { return __offload_target_acquire2(TARGET_MIC, -1, 0, &status, "", 0, stream); };
         CHECK(__offload_offload3(on_stream(), "slow", 0, 1, &v, nullptr, 0, nullptr, nullptr, 0, nullptr, {}, stream));
         CHECK(status.device_number == 1 && _Offload_device_streams_completed(0));
         CHECK(__offload_offload3(on_stream(), "empty", 1, 0, nullptr, nullptr, -1, nullptr, nullptr, 0, nullptr, {}, stream));
         CHECK(x == 8 && _Offload_stream_is_empty(s) && _Offload_stream_destroy(1, s));
         CHECK(!__offload_offload3(on_stream(), "slow", 0, 1, &v, nullptr, 0, nullptr, nullptr, 0, nullptr, {}, stream));
         CHECK(status.result == OFFLOAD_ERROR); }},
    {"reservation", [] {
         int card = 0;
         ORSLBusySet all = {BUSY_SET_FULL};
         CHECK(!ORSLReserve(1, &card, &all, "another runtime") && ORSLTryReserve(1, &card, &all, "a third") == EBUSY);
         CHECK(!__offload_target_acquire(TARGET_MIC, 0, 1, &status, "", 0) && status.result == OFFLOAD_UNAVAILABLE);
         CHECK(!ORSLRelease(1, &card, &all, "another runtime"));
         OFFLOAD o = acquire();
         CHECK(ORSLTryReserve(1, &card, &all, "another runtime") == EBUSY);
         CHECK(offload(o, "empty", {}) && !ORSLTryReserve(1, &card, &all, "another runtime")); }},
    {"debugger", [] {
         __dbg_is_attached = 1;
         identify(1);
         CHECK(__dbg_target_so_pid == identity[3]); }},
    {"trace", [] { __offload_console_trace(1); run("scalar", {inout(x)}); }},
    {"output", [] { printf("before "); run("print", {}); puts("after"); }},
    {"shutdown", [] {  // what is queued ends first
         run("farewell", {});
         run("slow", {inout(x)}, &tag);
         atexit([] {
             CHECK(x == 8 && !__offload_target_acquire(TARGET_MIC, 0, 0, &status, "", 0));
             CHECK(status.result == OFFLOAD_UNAVAILABLE); }); }},
    {"exit-while-running", [] {  // compiled programs never unregister their executable
         run("empty", {});
         run("slow", {inout(x)}, &tag);
         exit(0); }},
    {"no-device", [] {
         CHECK(!__offload_target_acquire(TARGET_MIC, 0, 1, nullptr, "", 0));
         CHECK(!__offload_target_acquire1(nullptr, "", 0));
         CHECK(!__offload_target_acquire(TARGET_MIC, 0, 0, &status, "", 0) && status.result == OFFLOAD_UNAVAILABLE);
         puts("so far so good");
         acquire(); }},
    {"mandatory", [] {
         VarDesc v = unmapped();
         VarDesc2 names = {"samples", nullptr};
         OffloadFlags flags = {};
         flags.bits.fortran_traceback = 1;
         __offload_offload3(acquire(), "empty", 0, 1, &v, &names, 0, nullptr, nullptr, 0, nullptr, flags, nullptr); }},
    {"optional", [] {  // with no status block
         CHECK(!offload(__offload_target_acquire(TARGET_MIC, 0, 1, nullptr, "", 0), "empty", {unmapped()}));
         CHECK(!offload(__offload_target_acquire(TARGET_MIC, 0, 1, nullptr, "", 0), "crash", {})); }},
    {"death", [] {
         run("crash", {}, &tag);
         for (;;) pause(); }},
    {"death-with-status", [] {
         _Offload_status queued;
         CHECK(offload(acquire(&queued), "crash", {}, &tag));
         CHECK(!__offload_offload1(acquire(&status), "empty", 1, 0, nullptr, nullptr, 1, &tag, nullptr));
         CHECK(status.result == OFFLOAD_PROCESS_DIED && queued.result == OFFLOAD_PROCESS_DIED);
         CHECK(!__offload_target_acquire(TARGET_MIC, 0, 0, &status, "", 0) && status.result == OFFLOAD_PROCESS_DIED);
         identify(1); }},
    {"out-of-memory", [] {
         CHECK(!offload(acquire(&status), "empty", {var(c_data_ptr, &p, NOCOPY, 1, 1L << 44, true)}));
         CHECK(status.result == OFFLOAD_OUT_OF_MEMORY); }},
    {"bugs", [] {
         long far = 3000;
         VarDesc vars[] = {var(c_data_ptr, &p, IN, 4, 8, true), value(far)}, bare = var(c_void_ptr, &p, IN, 8, 1);
         VarDesc2 names[] = {{"samples"}, {"far"}};
         CHECK(__offload_offload1(acquire(), "bump", 0, 2, vars, names, 0, nullptr, &tag));
         await(tag);
         CHECK(!__offload_offload1(acquire(&status, 1), "follow", 0, 1, &bare, names, 0, nullptr, nullptr)); }},
    {"mismatch", [] {
         CHECK(!offload(acquire(&status), "scalar", {ints(p, 8)}) && status.result == OFFLOAD_PROCESS_DIED); }},
    {"bad-descriptors", [] {
         Arr_Desc still = section(&p, 4, 0, 7, 0), deep = section(&p, 4, 0, 7, 1);
         deep.rank = 32;
         refuse("empty", 1, nullptr);
         refuse("empty", -1, nullptr);
         refuse(nullptr, 0, nullptr);
         refuse("absent", 0, nullptr);
         refuse(var(0, &x, IN, 4, 1));
         refuse(var(c_data, nullptr, IN, 4, 1));
         refuse(var(c_data_ptr, &p, IN, 4, -1, true));
         refuse(var(c_cean_var_ptr, &still, IN, 4, 0, true));
         refuse(var(c_cean_var_ptr, &deep, IN, 4, 0, true));
         for (int kind = c_data_ptr; kind <= c_extended_type; kind++) refuse(var(kind, nullptr, IN, 8, 1, true));
         CHECK(!offload(nullptr, "empty", {})); }},
    {"bad-tables", [] {
         static VarTable::Entry statics[] = {{"lost", nullptr, 0, 4}, END};
         __offload_register_tables(nullptr, nullptr, nullptr);
         Tables tables(no_functions, nullptr, statics);
         run("empty", {}); }},
    {"bad-images", [] {
         std::string whole = image_of("/proc/self/exe"), text = image_of("/proc/self/cmdline");
         std::string negative = whole, cut = whole;
         *(int64_t *)&negative[0] = -1, *(int64_t *)&cut[0] = 100;
         CHECK(__offload_target_image_is_executable(whole.data()) && !__offload_register_image(nullptr));
         for (auto image : {&text, &negative, &cut, &whole}) CHECK(!__offload_register_image(image->data()));
         run("empty", {}); }},
};

int main(int argc, char **argv) { return run_case(cases, argc, argv); }
#endif
