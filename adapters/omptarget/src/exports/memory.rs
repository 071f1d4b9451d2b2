//! OpenMP's routines that ask about mappings, and that make and end associations.

use std::ffi::{c_int, c_void};

use offsim_domain::{ByteLen, HostAddr, Span};

use super::routine::{routine, status};

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(pointer: *const c_void, device: c_int) -> *mut c_void {
    let mapped =
        routine("omp_get_mapped_ptr", |it| it.mapped_pointer(HostAddr::of(pointer), device));
    mapped.flatten().unwrap_or_default().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(pointer: *const c_void, device: c_int) -> c_int {
    let answer =
        routine("omp_target_is_present", |it| it.is_present(HostAddr::of(pointer), device));
    answer.unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(_: *const c_void, _size: u64, device: c_int) -> c_int {
    routine("omp_target_is_accessible", |it| it.is_accessible(device)).unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_associate_ptr(
    host: *const c_void,
    memory: *const c_void,
    size: u64,
    offset: u64,
    device: c_int,
) -> c_int {
    status("omp_target_associate_ptr", |caller| {
        let host = Span::new(HostAddr::of(host), ByteLen::new(size))?;
        caller.associate(host, (HostAddr::of(memory), offset), device)
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: *const c_void, device: c_int) -> c_int {
    status("omp_target_disassociate_ptr", |caller| caller.disassociate(HostAddr::of(host), device))
}
