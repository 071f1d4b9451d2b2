//! OpenMP's routines for device memory, and LLVM's, which libomp's `omp_alloc` calls too.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use offsim_domain::{ByteLen, DeviceAddr};
use offsim_runtime_host::Error;

use super::memory::{as_pointer, displaced, routine, side};
use crate::runtime::Device;

type Allocate = fn(&Device, ByteLen) -> Result<DeviceAddr, Error>;

fn allocate(name: &str, how: Allocate, size: usize, device: c_int) -> *mut c_void {
    let allocate = || match side(device)? {
        _ if size == 0 => Ok(null_mut()),
        // SAFETY: it has no conditions.
        None => Ok(unsafe { libc::malloc(size) }),
        Some(device) => how(device, ByteLen::new(size as u64)).map(as_pointer),
    };
    routine(name, allocate).unwrap_or_default()
}

/// # Safety
/// `pointer` is null, or comes from [`allocate`] with the same `device`.
unsafe fn free(name: &str, pointer: *mut c_void, device: c_int) {
    if pointer.is_null() {
        return;
    }
    routine(name, || {
        match side(device)? {
            // SAFETY: the conditions are the caller's.
            None => unsafe { libc::free(pointer) },
            Some(device) => device.free(displaced(pointer, 0)?)?,
        }
        Ok(())
    });
}

macro_rules! allocators {
    ($($allocate:ident, $free:ident: $how:path;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $allocate(size: usize, device: c_int) -> *mut c_void {
            allocate(stringify!($allocate), $how, size, device)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(pointer: *mut c_void, device: c_int) {
            // SAFETY: the conditions are OpenMP's.
            unsafe { free(stringify!($free), pointer, device) }
        }
    )*};
}

// Pinned host memory is shared too: a GPU's kernels can reach it.
allocators! {
    omp_target_alloc, omp_target_free: Device::allocate;
    llvm_omp_target_alloc_device, llvm_omp_target_free_device: Device::allocate;
    llvm_omp_target_alloc_shared, llvm_omp_target_free_shared: Device::allocate_shared;
    llvm_omp_target_alloc_host, llvm_omp_target_free_host: Device::allocate_shared;
}

/// Only a GPU's teams have such memory.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    null_mut()
}
