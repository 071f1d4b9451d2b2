//! OpenMP 6.0's unique identifiers of devices. libomp's own routines of these names look for ours.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

use offsim_runtime_host::get_or_race;

use crate::abi::c_text;
use crate::start;

/// OpenMP's `omp_initial_device` and `omp_invalid_device`.
const INITIAL_DEVICE: c_int = -1;
const INVALID_DEVICE: c_int = -2;

/// The identifier of each device, and then the host's, which is the one that LLVM's runtime gives.
fn uids() -> &'static Vec<CString> {
    static UIDS: OnceLock<Vec<CString>> = OnceLock::new();
    let uid = |index| CString::new(format!("offsim-{index}")).unwrap_or_default();
    get_or_race(&UIDS, || {
        (0..start::caller().device_count()).map(uid).chain([c"HOST".into()]).collect()
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(device: c_int) -> *const c_char {
    let uid = match usize::try_from(device) {
        Ok(index) => uids().get(index),
        Err(_) => uids().last().filter(|_| device == INITIAL_DEVICE),
    };
    uid.map(CString::as_c_str).map_or(null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> c_int {
    // SAFETY: OpenMP requires the identifier to be null or a C string.
    let wanted = unsafe { c_text(uid) };
    (0..)
        .zip(uids())
        .find(|(_, uid)| uid.as_bytes() == wanted)
        .map_or(INVALID_DEVICE, |(index, _)| index)
}
