//! Device numbers, and the switches of the reports.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use crate::problem::routine;
use crate::runtime::Runtime;

/// The number that stands for the host.
pub(super) const HOST: c_int = -1;

#[unsafe(no_mangle)]
extern "C" fn _Offload_number_of_devices() -> c_int {
    let runtime = routine("_Offload_number_of_devices", Runtime::get);
    runtime.and(Runtime::host().ok()).map_or(0, |host| host.device_count().cast_signed())
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_get_device_number() -> c_int {
    HOST
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_get_physical_device_number() -> c_int {
    HOST
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> c_int {
    _Offload_number_of_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> c_int {
    HOST
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_default_device() -> c_int {
    Runtime::get().map_or(0, |runtime| runtime.default_device.load(Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_default_device(device: c_int) {
    if let (Ok(runtime), 0..) = (Runtime::get(), device) {
        runtime.default_device.store(device, Relaxed);
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_report(switch: c_int) {
    if let (Ok(runtime), 0 | 1) = (Runtime::get(), switch) {
        runtime.host.reporter().set_reporting(switch == 1);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __offload_console_trace(level: c_int) {
    if let Ok(runtime) = Runtime::get() {
        runtime.host.reporter().set_trace(level.max(0).try_into().unwrap_or(u8::MAX));
    }
}

#[unsafe(export_name = "_Z23__offload_console_tracei")]
extern "C" fn console_trace_for_cxx(level: c_int) {
    __offload_console_trace(level);
}
