//! Calls through function pointers and virtual functions, in kernels from clang 23.
//!
//! Such a kernel passes each host address to [`LOOKUP`] before it calls through that address. The
//! host tells each device where it has the functions and the virtual tables that an image lists.

use std::ffi::c_void;
use std::sync::LazyLock;

use offsim_domain::{Address, HostAddr};
use offsim_linux::sync::RwLock;
use rangemap::RangeMap;

/// The function that kernels import.
pub(crate) const LOOKUP: &str = "__llvm_omp_indirect_call_lookup";

/// For ranges of a device's number and a host address, the distance to the device's own address.
/// Unified devices share one process, and each has a copy of the image.
static DISTANCES: LazyLock<RwLock<RangeMap<(u64, u64), u64>>> = LazyLock::new(RwLock::default);

/// Takes in the arguments of [`Kernel::define_indirect`](offsim_domain::openmp::Kernel::define_indirect).
pub(crate) fn define([device, host, len, address]: [u64; 4]) {
    let range = (device, host)..(device, host.saturating_add(len));
    if !range.is_empty() {
        DISTANCES.write().insert(range, address.wrapping_sub(host));
    }
}

/// The address that `device` has for what the host has at `pointer`. Any other pointer stays as it is.
pub(crate) fn translate(device: u32, pointer: *mut c_void) -> *mut c_void {
    let host = HostAddr::of(pointer).get();
    let distance = DISTANCES.read().get(&(device.into(), host)).copied().unwrap_or(0);
    HostAddr::new(host.wrapping_add(distance)).as_ptr()
}
