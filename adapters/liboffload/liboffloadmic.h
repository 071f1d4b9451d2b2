/* The C interface of offsim's liboffloadmic_host and liboffloadmic_target, for x86-64 Linux.
 *
 * Define OFFLOAD_SINK before including it in a program that runs on the device. */
#ifndef LIBOFFLOADMIC_H
#define LIBOFFLOADMIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <omp.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Devices and results ---- */

typedef enum TARGET_TYPE { TARGET_NONE, TARGET_HOST, TARGET_MIC } TARGET_TYPE;

typedef enum {
    OFFLOAD_SUCCESS,
    OFFLOAD_DISABLED,    /* the statement names no device */
    OFFLOAD_UNAVAILABLE, /* there is no device, or it is reserved */
    OFFLOAD_OUT_OF_MEMORY,
    OFFLOAD_PROCESS_DIED,
    OFFLOAD_ERROR
} _Offload_result;

typedef struct {
    _Offload_result result;
    int device_number;
    size_t data_sent, data_received;
} _Offload_status;

typedef int64_t _Offload_stream;

/* One offload: on the host from its acquisition to its call, and on the sink during its entry. */
typedef struct OffloadDescriptor *OFFLOAD;

int _Offload_number_of_devices(void);
/* These two are -1 on the host. */
int _Offload_get_device_number(void);
int _Offload_get_physical_device_number(void);

/* ---- Variables ---- */

/* A kind above 15 goes through a VarDescExtendedType. */
enum OffloadItemType {
    c_data = 1, c_data_ptr, c_func_ptr, c_void_ptr, c_string_ptr,
    c_dv, c_dv_data, c_dv_data_slice, c_dv_ptr, c_dv_ptr_data, c_dv_ptr_data_slice,
    c_cean_var, c_cean_var_ptr, c_data_ptr_array, c_extended_type,
    c_func_ptr_array, c_void_ptr_array, c_string_ptr_array,
    c_data_ptr_ptr, c_func_ptr_ptr, c_void_ptr_ptr, c_string_ptr_ptr, c_cean_var_ptr_ptr
};

typedef union varDescFlags {
    __extension__ struct {
        uint32_t is_static : 1, is_static_dstn : 1, has_length : 1, is_stack_buf : 1;
        uint32_t targetptr : 1, preallocated : 1, is_pointer : 1, : 4;
        uint32_t always_copy : 1, always_delete : 1, is_non_cont_struct : 1, pin : 1;
        uint32_t is_device_ptr : 1, use_device_ptr : 1;
    };
    uint32_t bits;
} varDescFlags;

/* On the sink only `type`, `ptr` and `into` count, and both point at the variables themselves. */
typedef struct VarDesc {
    union { __extension__ struct { uint8_t dst : 4, src : 4; }; uint8_t bits; } type;
    union { __extension__ struct { uint8_t in : 1, out : 1; }; uint8_t bits; } direction;
    uint8_t alloc_if, free_if;
    uint32_t align;      /* of new memory: a power of two up to 2 MiB, or 0 */
    uint32_t mic_offset; /* not read */
    varDescFlags flags;
    int64_t offset;      /* of a member, for the *_ptr_ptr kinds and for is_pointer */
    int64_t size;        /* of an element; 0 gives a string its own length */
    int64_t count;       /* of elements; a section has its own */
    void *alloc;         /* the Arr_Desc of alloc(...), or null */
    void *into;          /* the destination, or null */
    void *ptr;           /* the variable, or the struct that describes it */
} VarDesc;

/* The names of a variable and of its destination, for messages. */
typedef struct VarDesc2 { const char *sname, *dname; } VarDesc2;

/* An array of pointers. Each option is absent, an integer in the pointer's place, or the Arr_Desc
 * of an integer for each pointer. The low six bits of `array_fields` are the elements' kind. */
typedef struct VarDesc3 {
    void *ptr_array, *align_array, *alloc_if_array, *free_if_array;
    void *extent_start, *extent_elements, *into_start, *into_elements, *alloc_start, *alloc_elements;
    uint32_t array_fields;
} VarDesc3;

/* The numbers of the other bits of `array_fields`. */
enum {
    flag_align_is_array = 6, flag_alloc_if_is_array, flag_free_if_is_array,
    flag_extent_start_is_scalar, flag_extent_start_is_array,
    flag_extent_elements_is_scalar, flag_extent_elements_is_array,
    flag_into_start_is_scalar, flag_into_start_is_array,
    flag_into_elements_is_scalar, flag_into_elements_is_array,
    flag_alloc_start_is_scalar, flag_alloc_start_is_array,
    flag_alloc_elements_is_scalar, flag_alloc_elements_is_array
};

typedef struct VarDescExtendedType { uint32_t extended_type; void *ptr; } VarDescExtendedType;

/* A section, with `rank` dimensions, the outermost first. `size` is the bytes from one index to
 * the next, `lindex` the array's first index, and `upper` the section's last. */
typedef struct Dim_Desc { int64_t size, lindex, lower, upper, stride; } Dim_Desc;
typedef struct Arr_Desc { int64_t base, rank; Dim_Desc dim[1]; } Arr_Desc;

/* The `interval_cnt` members of a struct that move, each as a byte offset and a length. */
typedef struct NonContigDesc {
    int64_t base, interval_cnt;
    struct { int64_t lower, size; } interval[1];
} NonContigDesc;

/* Intel Fortran's dope vector. `Len` and `Mult` are bytes, and the first dimension varies fastest. */
typedef struct DimDesc { int64_t Extent, Mult, LowerBound; } DimDesc;
typedef struct ArrDesc { int64_t Base, Len, Offset, Flags, Rank, Reserved; DimDesc Dim[31]; } ArrDesc;
enum { ArrDescFlagsDefined = 1 };

/* ---- A module's tables ---- */

/* A table ends at the name (const char *)-1. Statics are paired by name. */
typedef struct OffloadFuncEntry { const char *name; void *func; } OffloadFuncEntry;
typedef struct OffloadVarEntry {
    const char *name;
    void *addr;
#ifndef OFFLOAD_SINK
    uint64_t var_alloc_type, size;
#endif
} OffloadVarEntry;

typedef struct OffloadFuncNode {
    const OffloadFuncEntry *entries;
    int64_t max_name_len;
    struct OffloadFuncNode *prev, *next;
} OffloadFuncNode;
typedef struct OffloadVarNode {
    const OffloadVarEntry *entries;
    struct OffloadVarNode *prev, *next;
} OffloadVarNode;

/* The layout of OffloadVarEntry above. Set it before the tables are registered. */
enum { OFFLOAD_VERSION_17 = 1700 };
void __offload_set_version(int version);
void __offload_register_tables(OffloadFuncNode *entries, OffloadFuncNode *funcs, OffloadVarNode *vars);
void __offload_unregister_tables(OffloadFuncNode *entries, OffloadFuncNode *funcs, OffloadVarNode *vars);

/* ---- OpenMP's routines, called on a device ---- */

typedef struct omp_lock_target_t { omp_lock_t lock; } omp_lock_target_t;
typedef struct omp_nest_lock_target_t { omp_nest_lock_t lock; } omp_nest_lock_target_t;

void omp_set_num_threads_target(TARGET_TYPE type, int device, int threads);
void omp_set_dynamic_target(TARGET_TYPE type, int device, int is_dynamic);
void omp_set_nested_target(TARGET_TYPE type, int device, int is_nested);
void omp_set_schedule_target(TARGET_TYPE type, int device, omp_sched_t kind, int chunk);
int omp_get_max_threads_target(TARGET_TYPE type, int device);
int omp_get_num_procs_target(TARGET_TYPE type, int device);
int omp_get_dynamic_target(TARGET_TYPE type, int device);
int omp_get_nested_target(TARGET_TYPE type, int device);
void omp_get_schedule_target(TARGET_TYPE type, int device, omp_sched_t *kind, int *chunk);
void omp_init_lock_target(TARGET_TYPE type, int device, omp_lock_target_t *lock);
void omp_destroy_lock_target(TARGET_TYPE type, int device, omp_lock_target_t *lock);
void omp_set_lock_target(TARGET_TYPE type, int device, omp_lock_target_t *lock);
void omp_unset_lock_target(TARGET_TYPE type, int device, omp_lock_target_t *lock);
int omp_test_lock_target(TARGET_TYPE type, int device, omp_lock_target_t *lock);
void omp_init_nest_lock_target(TARGET_TYPE type, int device, omp_nest_lock_target_t *lock);
void omp_destroy_nest_lock_target(TARGET_TYPE type, int device, omp_nest_lock_target_t *lock);
void omp_set_nest_lock_target(TARGET_TYPE type, int device, omp_nest_lock_target_t *lock);
void omp_unset_nest_lock_target(TARGET_TYPE type, int device, omp_nest_lock_target_t *lock);
int omp_test_nest_lock_target(TARGET_TYPE type, int device, omp_nest_lock_target_t *lock);

#ifdef OFFLOAD_SINK

/* ---- The sink ---- */

/* Serves the host, and does not return. */
void __offload_target_main(void);
/* An entry is a `void (OFFLOAD)` that calls these two around its kernel. */
void __offload_target_enter(OFFLOAD offload, int count, VarDesc *vars, VarDesc2 *names);
void __offload_target_leave(OFFLOAD offload);

#else

/* ---- The host. <omp.h> declares the omp_target_* routines; the host's own number is -1. ---- */

/* An image is its ELF file's size as an int64_t, a name with its terminator, and then the file.
 * It stays in memory until it is unregistered, which for the executable stops the devices. */
bool __offload_register_image(const void *image);
void __offload_unregister_image(const void *image);
bool __offload_target_image_is_executable(const void *image);

/* Null means "run it on the host". `status` may be null. */
OFFLOAD __offload_target_acquire(TARGET_TYPE type, int device, int is_optional,
                                 _Offload_status *status, const char *file, uint64_t line);
/* For OpenMP's rules. A null `device` is the default one. */
OFFLOAD __offload_target_acquire1(const int *device, const char *file, uint64_t line);
/* `stream` points at a stream's handle, and chooses the device. */
OFFLOAD __offload_target_acquire2(TARGET_TYPE type, int device, int is_optional,
                                  _Offload_status *status, const char *file, uint64_t line,
                                  const void **stream);

typedef union OffloadFlags {
    uint32_t flags;
    struct { uint32_t fortran_traceback : 1, omp_async : 1; } bits;
} OffloadFlags;

/* Each consumes the handle, and returns 0 on failure. `is_empty` asks only for the transfers, and
 * a `wait_count` of -1 waits for the stream. `routine` and `frame` identify a stack buffer. */
#define OFFLOAD_COMMON_PARAMETERS \
    OFFLOAD offload, const char *entry, int is_empty, int count, VarDesc *vars, VarDesc2 *names, \
    int wait_count, const void **waits
int __offload_offload(OFFLOAD_COMMON_PARAMETERS, const void *signal, int routine, const void *frame);
int __offload_offload1(OFFLOAD_COMMON_PARAMETERS, const void **signal);
int __offload_offload2(OFFLOAD_COMMON_PARAMETERS, const void **signal, int routine, const void *frame);
int __offload_offload3(OFFLOAD_COMMON_PARAMETERS, const void **signal, int routine, const void *frame,
                       OffloadFlags flags, const void **stream);
#undef OFFLOAD_COMMON_PARAMETERS
int __offload_offload_call_count(void);
/* `callback` gets the `signal` of each omp_async offload as that ends. */
void __offload_register_task_callback(void (*callback)(void *));

int _Offload_signaled(int device, void *tag);
_Offload_stream _Offload_stream_create(int device, int threads);
int _Offload_stream_destroy(int device, _Offload_stream stream);
int _Offload_stream_delete(_Offload_stream stream);
/* The stream 0 stands for all of the device's, and the device -1 then for all devices. */
int _Offload_stream_completed(int device, _Offload_stream stream);
int _Offload_stream_is_empty(_Offload_stream stream);
int _Offload_device_streams_completed(int device);

/* Returns the reference count, or 0 if `address` is not on the device. Any result may be null. */
int _Offload_find_associated_mic_memory(int device, const void *address, void **host_start,
                                        uint64_t *length, void **device_start, uint64_t *offset,
                                        int *is_static);

void _Offload_report(int is_on);
void __offload_console_trace(int level);

#endif

#ifdef __cplusplus
}
#endif
#endif
