//! What a binary calls as it is loaded and unloaded, and what its mappers call.

use std::ffi::{c_char, c_void};

use offsim_domain::HostAddr;
use offsim_openmp_shared::tasking;

use super::routine::routine;
use crate::abi::{BinaryDescriptor, MapType, RawItem};
use crate::directive::is_unwatched;
use crate::libomp::target_tasks;
use crate::mapper::Components;
use crate::{fatal, image, start};

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: Option<&BinaryDescriptor>) {
    if let Some((library, descriptor)) = start::library().zip(descriptor) {
        // SAFETY: a binary passes its compiler's descriptor, and unregisters before it is unloaded.
        unsafe { library.register(descriptor) }.unwrap_or_else(|problem| fatal::abort(&problem));
        if !tasking::has_monitor() {
            // SAFETY: a binary registers from a constructor, which is where all other redirecting is done too.
            unsafe { target_tasks::take_over(HostAddr::of(descriptor), can_leave_kernels_running) };
        }
    }
}

fn can_leave_kernels_running() -> bool {
    start::library().is_some_and(|library| {
        // A tool would otherwise appear only once the first construct has begun.
        library.observers.connect_tool();
        library.runtime.device_count() > 0 && is_unwatched(library)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: *const BinaryDescriptor) {
    if let Some(library) = start::library() {
        library.unregister(HostAddr::of(descriptor));
    }
}

/// Compilers before clang 19 state their `requires` directives with this call.
#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: u64) {
    if let Some(library) = start::library() {
        let added = image::require(library.runtime.requirements(), flags);
        added.unwrap_or_else(|problem| fatal::abort(&problem));
    }
}

/// Starts the runtime for a program that has no image of its own.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    start::library();
}

/// This does nothing. The runtime lasts until the process exits, so that a later user of the
/// library finds it as it was.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

/// Starts every device now, and not at its first use.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    for number in 0..start::library().map_or(0, |library| library.runtime.device_count()) {
        routine("__tgt_init_all_rtls", |caller| caller.device(number.cast_signed()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(handle: &Components) -> usize {
    handle.len()
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_push_mapper_component(
    handle: &mut Components,
    base: *mut c_void,
    begin: *mut c_void,
    size: i64,
    map_type: MapType,
    name: *const c_char,
) {
    handle.push(RawItem { base, begin, size, map_type, name });
}
