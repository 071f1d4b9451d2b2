//! OpenMP's routines that copy and fill memory, on any two sides.

use std::ffi::{c_int, c_void};

use offsim_domain::section::MAX_RANK;
use offsim_domain::{ByteLen, HostAddr, MapError, Span};
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::{Array, Pointer};
use offsim_sim_device::Simulator;

use super::memory::{routine, side, status};
use crate::abi::c_array;
use crate::libomp::{Dependence, Tasks};
use crate::reorder;

fn pointer(address: *const c_void, device: c_int) -> Result<Pointer<'static, Simulator>, Error> {
    Ok(Pointer::new(side(device)?, HostAddr::of(address)))
}

/// An `omp_depend_t`.
type DependObject = *const Dependence;

/// Makes `work` a task that waits for the objects' dependences. Without libomp it runs at once.
///
/// # Safety
/// `objects` is null, or has `count` initialised objects.
unsafe fn later(count: c_int, objects: *const DependObject, work: impl FnOnce()) {
    let Some(tasks) = Tasks::get() else { return work() };
    let number = reorder::next_number();
    // SAFETY: the conditions are the caller's.
    let after = unsafe {
        let objects = c_array(objects, count.try_into().unwrap_or(0)).iter();
        objects.flat_map(|&object| Dependence::of_object(object)).copied().collect::<Vec<_>>()
    };
    tasks.spawn(&after, move || reorder::in_turn([number], work));
}

/// The status of what can be checked before a copy is put off.
fn check(name: &str, sides: [(*const c_void, c_int); 2]) -> c_int {
    status(name, || {
        sides.into_iter().try_for_each(|(address, device)| {
            Span::new(HostAddr::of(address), ByteLen::new(1))?.check_not_null()?;
            side(device).map(drop)
        })
    })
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

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_async(
    to: *mut c_void,
    from: *const c_void,
    len: u64,
    to_offset: u64,
    from_offset: u64,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: *const DependObject,
) -> c_int {
    let status = check("omp_target_memcpy_async", [(to, to_device), (from, from_device)]);
    if status == 0 {
        // SAFETY: the caller vouches for the objects, and for both ranges until the task is over.
        unsafe {
            later(count, objects, move || {
                omp_target_memcpy(to, from, len, to_offset, from_offset, to_device, from_device);
            });
        }
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect_async(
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
    count: c_int,
    objects: *const DependObject,
) -> c_int {
    const NAME: &str = "omp_target_memcpy_rect_async";
    let lists = [volume, to_offsets, from_offsets, to_extents, from_extents];
    // SAFETY: the caller vouches for both arrays until the task is over.
    let copy = move |[a, b, c, d, e]: [*const u64; 5]| unsafe {
        omp_target_memcpy_rect(to, from, element_size, rank, a, b, c, d, e, to_device, from_device)
    };
    let len = usize::try_from(rank).unwrap_or(0);
    let is_box = (1..=MAX_RANK).contains(&len) && !lists.iter().any(|list| list.is_null());
    if !is_box || (to.is_null() && from.is_null()) {
        // It is refused, or is only a question.
        return copy(lists);
    }
    let status = check(NAME, [(to, to_device), (from, from_device)]);
    if status == 0 {
        // SAFETY: the caller passes `rank` numbers in each list, and vouches for the objects.
        unsafe {
            let lists = lists.map(|list| c_array(list, len).to_vec());
            later(count, objects, move || _ = copy(lists.each_ref().map(Vec::as_ptr)));
        }
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset_async(
    to: *mut c_void,
    value: c_int,
    len: u64,
    device: c_int,
    count: c_int,
    objects: *const DependObject,
) -> *mut c_void {
    // SAFETY: the caller vouches for the objects, and for the range until the task is over.
    unsafe { later(count, objects, move || _ = omp_target_memset(to, value, len, device)) };
    to
}
