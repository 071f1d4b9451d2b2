//! OpenMP's routines that allocate memory, that ask about mappings, and that make and end associations.

use std::ffi::{c_int, c_void};

use offsim_domain::{ByteLen, HostAddr, Span};
use offsim_runtime_host::openmp::{Caller, MemoryKind};

use super::routine::{FrontEnd, routine, status};

/// The device's address of the host's byte, or null.
pub fn omp_get_mapped_ptr<F: FrontEnd>(pointer: *const c_void, device: c_int) -> *mut c_void {
    let mapped = routine::<F, _>("omp_get_mapped_ptr", |it| {
        it.mapped_pointer(HostAddr::of(pointer), device)
    });
    mapped.flatten().unwrap_or_default().as_ptr()
}

/// Whether the host's byte is mapped.
pub fn omp_target_is_present<F: FrontEnd>(pointer: *const c_void, device: c_int) -> c_int {
    let answer =
        routine::<F, _>("omp_target_is_present", |it| it.is_present(HostAddr::of(pointer), device));
    answer.unwrap_or(false).into()
}

/// Whether kernels on the device can use the host's memory.
pub fn omp_target_is_accessible<F: FrontEnd>(_: *const c_void, _size: u64, device: c_int) -> c_int {
    routine::<F, _>("omp_target_is_accessible", |it| it.is_accessible(device))
        .unwrap_or(false)
        .into()
}

/// Makes device memory the copy of some of the host's.
pub fn omp_target_associate_ptr<F: FrontEnd>(
    host: *const c_void,
    memory: *const c_void,
    size: u64,
    offset: u64,
    device: c_int,
) -> c_int {
    status::<F>("omp_target_associate_ptr", |caller| {
        let host = Span::new(HostAddr::of(host), ByteLen::new(size))?;
        caller.associate(host, (HostAddr::of(memory), offset), device)
    })
}

/// Ends such an association.
pub fn omp_target_disassociate_ptr<F: FrontEnd>(host: *const c_void, device: c_int) -> c_int {
    status::<F>("omp_target_disassociate_ptr", |caller| {
        caller.disassociate(HostAddr::of(host), device)
    })
}

/// Allocates memory on a device, or gives null.
pub fn omp_target_alloc<F: FrontEnd>(size: u64, device: c_int) -> *mut c_void {
    let allocate =
        |it: Caller<'_, _, _>| it.allocate(MemoryKind::Device, ByteLen::new(size), device);
    routine::<F, _>("omp_target_alloc", allocate).unwrap_or_default().as_ptr()
}

/// Frees what [`omp_target_alloc`] gave.
///
/// # Safety
/// The pointer is null, or comes from that routine with the same device, and is not used again.
pub unsafe fn omp_target_free<F: FrontEnd>(pointer: *mut c_void, device: c_int) {
    // SAFETY: `free` needs just what this function does.
    routine::<F, _>("omp_target_free", |it| unsafe { it.free(HostAddr::of(pointer), device) });
}
