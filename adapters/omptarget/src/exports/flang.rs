//! The two functions of LLVM's runtime for GPUs that flang's kernels call on any device.

use std::ffi::c_int;

/// Tells the calling thread to run the kernel's body, as a GPU tells only one of its threads.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_target_init() -> c_int {
    -1
}

/// There are no waiting threads to send home.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_target_deinit() {}
