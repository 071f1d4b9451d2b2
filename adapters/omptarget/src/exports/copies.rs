//! OpenMP's routines that copy and fill memory, on any two sides.

use std::ffi::{c_int, c_void};

use offsim_domain::section::MAX_RANK;
use offsim_domain::{ByteLen, HostAddr, MapError};
use offsim_runtime_host::{Array, Error, Pointer};
use offsim_sim_device::Simulator;

use super::memory::{routine, side, status};
use crate::abi::c_array;

fn pointer(address: *const c_void, device: c_int) -> Result<Pointer<'static, Simulator>, Error> {
    Ok(Pointer::new(side(device)?, HostAddr::of(address)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    len: u64,
    to_offset: u64,
    from_offset: u64,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    status("omp_target_memcpy", || {
        let from = pointer(from, from_device)?.displaced(from_offset)?;
        // SAFETY: the caller vouches for both ranges.
        unsafe { from.copy_to(pointer(to, to_device)?.displaced(to_offset)?, ByteLen::new(len)) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect(
    to: *mut c_void,
    from: *const c_void,
    element_size: u64,
    rank: c_int,
    volume: *const u64,
    to_offsets: *const u64,
    from_offsets: *const u64,
    to_extents: *const u64,
    from_extents: *const u64,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    if to.is_null() && from.is_null() {
        // This asks for the most dimensions that a copy may have.
        return (MAX_RANK as u32).cast_signed();
    }
    // SAFETY: the caller passes `rank` numbers in each list, and vouches for both arrays.
    status("omp_target_memcpy_rect", || unsafe {
        let rank = usize::try_from(rank).map_err(|_| MapError::NegativeLength(rank.into()))?;
        let list = |first| c_array(first, rank);
        let array =
            |start, extents, corner| Array { start, extents: list(extents), corner: list(corner) };
        let from = array(pointer(from, from_device)?, from_extents, from_offsets);
        let to = array(pointer(to, to_device)?, to_extents, to_offsets);
        from.copy_box_to(&to, ByteLen::new(element_size), list(volume))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset(
    to: *mut c_void,
    value: c_int,
    len: u64,
    device: c_int,
) -> *mut c_void {
    // SAFETY: the caller vouches for the range.
    routine("omp_target_memset", || unsafe {
        pointer(to, device)?.fill(value.to_le_bytes()[0], ByteLen::new(len))
    });
    to
}
