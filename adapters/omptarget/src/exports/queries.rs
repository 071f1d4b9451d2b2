//! The routines whose answers depend on which device calls them.
//!
//! In a device's process this library is the executable, so kernels get these definitions in place
//! of libomp's, which would answer as the host.

use std::ffi::{c_int, c_void};

use crate::{identity, indirect, start};

/// libomp looks this up to answer `omp_get_num_devices` and `omp_get_initial_device`.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> c_int {
    start::caller().device_count().cast_signed()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> c_int {
    start::caller().device_count().cast_signed()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> c_int {
    start::caller().device_count().cast_signed()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> c_int {
    start::caller().device_number().cast_signed()
}

#[unsafe(no_mangle)]
extern "C" fn omp_is_initial_device() -> c_int {
    identity::get().is_none().into()
}

/// Translates the host's address of a function or of a virtual table. The host needs no translation.
#[unsafe(no_mangle)]
extern "C" fn __llvm_omp_indirect_call_lookup(pointer: *mut c_void) -> *mut c_void {
    identity::get().map_or(pointer, |identity| indirect::translate(identity.index, pointer))
}
