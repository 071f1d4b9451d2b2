// A random, valid program of offloads, which prints all memory on both sides after each one.
//
// It keeps to what GCC's runtime gets right: strides are positive, and a by-value section has no gaps.
#include "support.h"

#include <random>

enum { LEN = 24, SLOTS = 3 };
static int table[LEN];
static int triple(int x) { return 3 * x; }
static int negate(int x) { return -x; }
static FuncTable::Entry functions[] = {{"triple", (void *)triple}, {"negate", (void *)negate}, END};
static VarTable::Entry statics[] = {STATIC(table), END};

// The sink's entry must list the host's kinds, so it is told of them first.
struct Slot { int kind; bool is_static, is_into; int elements; };
static struct { int count; Slot slots[SLOTS]; } orders;
static int seen[SLOTS][LEN];

#if !HOST_LIBRARY
static void kernel(OFFLOAD o) {
    static int locals[SLOTS][LEN];
    int *pointers[SLOTS], **rows[SLOTS];
    ArrDesc arrays[SLOTS];
    std::vector<VarDesc> vars = {var(c_data, seen)};
    for (int i = 0; i < orders.count; i++) {
        Slot slot = orders.slots[i];
        void *at = &pointers[i];
        if (slot.kind == c_data || slot.kind == c_cean_var) at = pointers[i] = slot.is_static ? table : locals[i];
        if (slot.kind == c_data_ptr_array) rows[i] = &pointers[i], at = &rows[i];
        if (slot.kind == c_dv_data) vars.push_back(var(c_dv, at = &arrays[i]));
        vars.push_back(var(slot.kind, at));
        if (slot.is_into) vars.back().into = at;
    }
    Region region(o, vars);
    memset(seen, 0, sizeof seen);
    for (int i = 0; i < orders.count; i++) {
        Slot slot = orders.slots[i];
        int *first = slot.kind == c_dv_data ? (int *)arrays[i].Base : pointers[i];
        if (slot.kind == c_func_ptr) seen[i][0] = ((int (*)(int))first)(7);
        if (slot.kind == c_string_ptr) strcpy((char *)seen[i], (char *)first);
        for (int k = 0; k < slot.elements; k++) seen[i][k] = first[k], first[k] = (first[k] * 3 + 1) % 1000;
    }
}

static FuncTable::Entry entries[] = {
    {"kernel", (void *)kernel},
    ENTRY("empty", Region r(o, {})),
    ENTRY("orders", Region r(o, {var(c_data, &orders)})),
    END};

int main() {
    Tables tables(entries, functions, statics);
    __offload_target_main();
}
#else
static std::mt19937 dice;
static int below(int limit) { return dice() % limit; }

struct Section { int64_t base, rank; Dim_Desc dims[2]; };

// An array on the heap, what the device has of it, and room for the descriptors of one clause.
struct Array {
    int *pointer = (int *)calloc(LEN, sizeof(int)), *other = (int *)calloc(LEN, sizeof(int));
    int allocated = 0, references = 0;
    Section device, host;
    VarDesc3 rows;
    ArrDesc dope;
};
static Array heap[SLOTS + 1];
static int locals[SLOTS][LEN];

// Selects elements below `limit`. Returns their number, and leaves the end of the last in `limit`.
static int select_elements(Section &section, void *base, int &limit, bool has_gaps) {
    auto dim = [&](int size, int indices) {
        int first = below(indices), step = has_gaps ? 1 + below(3) : 1;
        return Dim_Desc{size, 0, first, first + step * below(1 + (indices - 1 - first) / step), step};
    };
    auto count = [](Dim_Desc d) { return (d.upper - d.lower) / d.stride + 1; };
    if (!has_gaps || limit < 6 || below(2)) {
        section = {(int64_t)base, 1, {dim(4, limit)}};
        limit = section.dims[0].upper + 1;
        return count(section.dims[0]);
    }
    section = {(int64_t)base, 2, {dim(24, limit / 6), dim(4, 6)}};
    limit = 6 * section.dims[0].upper + section.dims[1].upper + 1;
    return count(section.dims[0]) * count(section.dims[1]);
}

static Slot on_heap(Array &array, std::vector<VarDesc> &vars) {
    const int kinds[] = {c_data_ptr, c_cean_var_ptr, c_cean_var_ptr, c_dv_data, c_data_ptr_array};
    Slot slot = {kinds[below(5)]};
    int end = array.references ? array.allocated : LEN;
    bool alloc = !array.references || !below(4), release = !below(3);
    VarDesc v = var(slot.kind, &array.pointer, alloc ? below(4) : 1 + below(3), 4, 0, alloc, release);
    if (slot.kind == c_cean_var_ptr) {
        int count = select_elements(array.device, &array.pointer, end, true);
        v.ptr = &array.device;
        if ((slot.is_into = (v.direction.bits == IN || v.direction.bits == OUT) && below(2))) {
            int first = below(LEN - count + 1);
            array.host = {(int64_t)&array.other, 1, {{4, 0, first, first + count - 1, 1}}};
            v.into = &array.host;
            if (v.direction.in) std::swap(v.ptr, v.into);
        }
    } else {
        v.count = end = 1 + below(end);
    }
    if (slot.kind == c_dv_data) {
        int step = 1 + below(3), extent = (end - 1) / step + 1;
        array.dope = {(int64_t)array.pointer, 4, 0, ArrDescFlagsDefined, 1, 0, {{extent, 4 * step, 1}}};
        end = (extent - 1) * step + 1;
        vars.push_back(var(c_dv, v.ptr = &array.dope, IN, 48 + 24, 0));
    }
    if (slot.kind == c_data_ptr_array) {
        array.device = {(int64_t)&array.pointer, 1, {{8, 0, 0, 0, 1}}};
        array.rows = {&array.device};
        array.rows.array_fields = c_data_ptr_array;
        v.ptr = &array.rows;
    }
    if (!array.references) array.allocated = end;
    array.references += alloc - release;
    slot.elements = array.allocated;
    vars.push_back(v);
    return slot;
}

static Slot anywhere(int position, Array &array, std::vector<VarDesc> &vars) {
    static char text[] = "a string of some length", *string;
    static int (*function)(int);
    // Only the first may name the static, the string and the function.
    int choice = below(position ? 6 : 10);
    if (choice == 9) {
        string = text + below(sizeof text - 1);
        vars.push_back(var(c_string_ptr, &string, IN, 0, 0, true, true));
        return {c_string_ptr};
    }
    if (choice == 8) {
        function = below(2) ? triple : negate;
        vars.push_back(var(c_func_ptr, &function, IN, 8, 1));
        return {c_func_ptr};
    }
    if (choice < 5) return on_heap(array, vars);
    Slot slot = {below(2) ? c_data : c_cean_var, choice > 5, false, LEN};
    int *first = slot.is_static ? table : locals[position], end = LEN;
    VarDesc v = var(slot.kind, first, 1 + below(3), sizeof table, 1);
    if (slot.kind == c_cean_var) {
        select_elements(array.device, first, end, slot.is_static);
        v.ptr = &array.device, v.size = 4, v.count = 0;
    }
    v.flags.is_static = v.flags.is_static_dstn = slot.is_static;
    vars.push_back(v);
    return slot;
}

static void print(const char *name, int *values) {
    printf("  %s", name);
    for (int k = 0; k < LEN; k++) printf(" %d", values[k]);
    puts("");
}

template <class F> static void for_each_host_array(F visit) {
    for (Array &array : heap) visit("heap", array.pointer), visit("other", array.other);
    for (int *local : locals) visit("local", local);
    visit("static", table);
}

static void step() {
    static const void *tag = &tag;
    if (!below(3)) for_each_host_array([](const char *, int *values) { std::generate_n(values, LEN, [] { return below(1000); }); });
    std::vector<VarDesc> vars = {var(c_data, seen, OUT, sizeof seen, 1)};
    orders.count = 1 + below(SLOTS);
    for (int i = 0, first = below(SLOTS + 1); i < orders.count; i++)
        orders.slots[i] = anywhere(i, heap[(first + i) % (SLOTS + 1)], vars);
    printf("offload");
    for (VarDesc &v : vars) printf(" [kind %d, way %d, alloc %d, free %d, into %d]", v.type.src, v.direction.bits, v.alloc_if, v.free_if, !!v.into);
    puts("");

    run("orders", {var(c_data, &orders, IN, sizeof orders, 1)});
    bool is_signalled = !below(4);
    run("kernel", vars, is_signalled ? &tag : nullptr);
    if (is_signalled) await(tag);
    for (int *values : seen) print("device", values);
    for_each_host_array(print);
}

// Its arguments are the seed and the number of offloads.
static const Case cases[] = {{"random", [] {
    dice.seed(atoi(arguments[0]));
    for (int left = atoi(arguments[1]); left > 0; left--) step();
}}};

int main(int argc, char **argv) {
    Tables tables(no_functions, functions, statics);
    return run_case(cases, argc, argv);
}
#endif
