//! LLVM's routines for device memory, which libomp's `omp_alloc` calls too.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use offsim_domain::{ByteLen, HostAddr};
use offsim_runtime_host::openmp::MemoryKind;

use super::routine::routine;

macro_rules! allocators {
    ($($allocate:ident, $free:ident: $kind:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $allocate(size: u64, device: c_int) -> *mut c_void {
            let address = routine(stringify!($allocate), |caller| {
                caller.allocate(MemoryKind::$kind, ByteLen::new(size), device)
            });
            address.unwrap_or_default().as_ptr()
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(pointer: *mut c_void, device: c_int) {
            // SAFETY: OpenMP requires the pointer to be null, or to come from the matching routine
            // with the same device, and not to be used again.
            routine(stringify!($free), |caller| unsafe { caller.free(HostAddr::of(pointer), device) });
        }
    )*};
}

// Pinned host memory is shared too, since a GPU's kernels can reach it.
allocators! {
    llvm_omp_target_alloc_device, llvm_omp_target_free_device: Device;
    llvm_omp_target_alloc_shared, llvm_omp_target_free_shared: Shared;
    llvm_omp_target_alloc_host, llvm_omp_target_free_host: Shared;
}

/// The result is null, because only a GPU's teams have such memory.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    null_mut()
}
