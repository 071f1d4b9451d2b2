//! The `omp_*_target` family.

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use offsim_liboffload_shared::descriptors::{Kind, VarDesc};
use offsim_liboffload_shared::libc_support::say;
use offsim_liboffload_shared::routines::{self, Call};

use super::offload::{__offload_offload1, __offload_target_acquire};

/// Makes one of OpenMP's calls on a device, as a mandatory offload, or else on the host.
///
/// # Safety
/// A lock in `call` must be in the state that its routine needs.
unsafe fn perform_on(target: c_int, device: c_int, call: &mut Call) {
    let place = CString::new(format!("{}_target", call.name())).unwrap_or_default();
    let entry = CString::new(routines::ENTRY).unwrap_or_default();
    let size = const { size_of::<Call>().cast_signed() as i64 };
    // SAFETY: both strings, the descriptor and `call` outlive this blocking offload. The sink's
    // entry takes exactly one `Call`, and our caller has any lock in the state that the routine
    // needs.
    unsafe {
        match __offload_target_acquire(target, device, 0, null_mut(), place.as_ptr(), 0) {
            None => call.perform().unwrap_or_else(|cause| say("warning", cause)),
            handle => {
                let var = VarDesc::new(Kind::Data, std::ptr::from_mut(call));
                let var = VarDesc { direction: VarDesc::INOUT, size, count: 1, ..var };
                __offload_offload1(
                    handle,
                    entry.as_ptr(),
                    0,
                    1,
                    &raw const var,
                    null(),
                    0,
                    null(),
                    null(),
                );
            }
        }
    }
}

offsim_liboffload_shared::export_target_routines!(perform_on);
