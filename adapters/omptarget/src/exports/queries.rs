//! The device numbers.
//!
//! In the device's process this library is the executable, so kernels get these definitions in
//! place of libomp's, which would answer as the host.

use std::ffi::c_int;

use crate::device;
use crate::runtime::Runtime;

/// libomp looks this up to answer `omp_get_num_devices` and `omp_get_initial_device`.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> c_int {
    device_count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> c_int {
    device_count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> c_int {
    device_count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> c_int {
    device::identity().map_or_else(device_count, |identity| identity.index.cast_signed())
}

#[unsafe(no_mangle)]
extern "C" fn omp_is_initial_device() -> c_int {
    device::identity().is_none().into()
}

fn device_count() -> c_int {
    let count = device::identity().map(|identity| identity.count);
    count.or_else(|| Runtime::get().map(Runtime::device_count)).unwrap_or(0).cast_signed()
}
