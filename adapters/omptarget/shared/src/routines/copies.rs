//! OpenMP's routines that copy and fill memory, on any two sides.

#![expect(clippy::too_many_arguments, reason = "OpenMP defines these signatures")]

use std::ffi::{c_int, c_void};

use offsim_domain::section::MAX_RANK;
use offsim_domain::{ByteLen, HostAddr, MapError, Span};
use offsim_runtime_host::openmp::Array;

use super::routine::{FrontEnd, routine, status};

/// A list that a C program has passed. It is empty if `first` is null.
///
/// # Safety
/// `first` is null, or points at `len` numbers that stay for `'a`.
unsafe fn c_array<'a>(first: *const u64, len: usize) -> &'a [u64] {
    // SAFETY: the pointer is not null, so it has `len` numbers.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}

/// The status of what can be checked before a copy is put off.
fn check<F: FrontEnd>(name: &str, sides: [(*const c_void, c_int); 2]) -> c_int {
    status::<F>(name, |caller| {
        sides.into_iter().try_for_each(|(address, device)| {
            Span::new(HostAddr::of(address), ByteLen::new(1))?.check_not_null()?;
            caller.device(device).map(drop)
        })
    })
}

/// Copies bytes between any two sides.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memcpy<F: FrontEnd>(
    to: *mut c_void,
    from: *const c_void,
    len: u64,
    to_offset: u64,
    from_offset: u64,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    status::<F>("omp_target_memcpy", |caller| {
        let from = caller.pointer(HostAddr::of(from), from_device)?.displaced(from_offset)?;
        let to = caller.pointer(HostAddr::of(to), to_device)?.displaced(to_offset)?;
        // SAFETY: OpenMP requires both ranges to be valid, and no kernel to be using them.
        unsafe { from.copy_to(to, ByteLen::new(len)) }
    })
}

/// Copies a box between two arrays.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memcpy_rect<F: FrontEnd>(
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
    status::<F>("omp_target_memcpy_rect", |caller| {
        let rank = usize::try_from(rank).map_err(|_| MapError::NegativeLength(rank.into()))?;
        // SAFETY: OpenMP requires each list to have `rank` numbers.
        let list = |first| unsafe { c_array(first, rank) };
        let array =
            |start, extents, corner| Array { start, extents: list(extents), corner: list(corner) };
        let from =
            array(caller.pointer(HostAddr::of(from), from_device)?, from_extents, from_offsets);
        let to = array(caller.pointer(HostAddr::of(to), to_device)?, to_extents, to_offsets);
        // SAFETY: OpenMP requires both boxes to be valid, and no kernel to be using them.
        unsafe { from.copy_box_to(&to, ByteLen::new(element_size), list(volume)) }
    })
}

/// Fills bytes on any side.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memset<F: FrontEnd>(
    to: *mut c_void,
    value: c_int,
    len: u64,
    device: c_int,
) -> *mut c_void {
    routine::<F, _>("omp_target_memset", |caller| {
        let to = caller.pointer(HostAddr::of(to), device)?;
        // SAFETY: OpenMP requires the range to be valid, and no kernel to be using it.
        unsafe { to.fill(value.to_le_bytes()[0], ByteLen::new(len)) }
    });
    to
}

/// Does as [`omp_target_memcpy`], in a task.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memcpy_async<F: FrontEnd>(
    to: *mut c_void,
    from: *const c_void,
    len: u64,
    to_offset: u64,
    from_offset: u64,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: *const c_void,
) -> c_int {
    let status = check::<F>("omp_target_memcpy_async", [(to, to_device), (from, from_device)]);
    if status == 0 {
        // SAFETY: OpenMP requires `count` initialised objects, and both ranges to stay valid until
        // the task is over.
        unsafe {
            F::later(count, objects, move || {
                omp_target_memcpy::<F>(
                    to,
                    from,
                    len,
                    to_offset,
                    from_offset,
                    to_device,
                    from_device,
                );
            });
        }
    }
    status
}

/// Does as [`omp_target_memcpy_rect`], in a task.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memcpy_rect_async<F: FrontEnd>(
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
    objects: *const c_void,
) -> c_int {
    const NAME: &str = "omp_target_memcpy_rect_async";
    let lists = [volume, to_offsets, from_offsets, to_extents, from_extents];
    // SAFETY: this is called with the program's lists or with copies of them. OpenMP requires both
    // boxes to stay valid until the task is over.
    let copy = move |[a, b, c, d, e]: [*const u64; 5]| unsafe {
        omp_target_memcpy_rect::<F>(
            to,
            from,
            element_size,
            rank,
            a,
            b,
            c,
            d,
            e,
            to_device,
            from_device,
        )
    };
    let len = usize::try_from(rank).unwrap_or(0);
    let is_box = (1..=MAX_RANK).contains(&len) && !lists.iter().any(|list| list.is_null());
    if !is_box || (to.is_null() && from.is_null()) {
        // The call will be refused, or only asks for the most dimensions, so it needs no task.
        return copy(lists);
    }
    let status = check::<F>(NAME, [(to, to_device), (from, from_device)]);
    if status == 0 {
        // SAFETY: OpenMP requires `rank` numbers in each list, and `count` initialised objects. The
        // task owns its copies of the lists.
        unsafe {
            let lists = lists.map(|list| c_array(list, len).to_vec());
            F::later(count, objects, move || _ = copy(lists.each_ref().map(Vec::as_ptr)));
        }
    }
    status
}

/// Does as [`omp_target_memset`], in a task.
///
/// # Safety
/// The arguments are as OpenMP requires them.
pub unsafe fn omp_target_memset_async<F: FrontEnd>(
    to: *mut c_void,
    value: c_int,
    len: u64,
    device: c_int,
    count: c_int,
    objects: *const c_void,
) -> *mut c_void {
    // SAFETY: OpenMP requires `count` initialised objects, and the range to stay valid until the
    // task is over.
    unsafe { F::later(count, objects, move || _ = omp_target_memset::<F>(to, value, len, device)) };
    to
}
