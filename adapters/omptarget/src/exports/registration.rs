//! What a binary calls as it is loaded and unloaded, and what its mappers call.

use std::ffi::{c_char, c_void};

use offsim_domain::HostAddr;

use super::memory::{routine, side};
use crate::abi::{BinaryDescriptor, MapType, RawItem};
use crate::mapper::Components;
use crate::runtime::Runtime;

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: Option<&BinaryDescriptor>) {
    if let Some((runtime, descriptor)) = Runtime::get().zip(descriptor) {
        // SAFETY: a binary keeps its descriptor valid until it has unregistered it.
        unsafe { runtime.register(descriptor) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: *const BinaryDescriptor) {
    if let Some(runtime) = Runtime::get() {
        runtime.unregister(HostAddr::of(descriptor));
    }
}

/// How compilers before clang 19 state their `requires` directives.
#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(requirements: u64) {
    if let Some(runtime) = Runtime::get() {
        runtime.requirements.add(requirements).unwrap_or_else(|problem| problem.abort());
    }
}

/// Starts the runtime for a program that has no image of its own.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    Runtime::get();
}

/// The runtime lasts until the process exits, so that a later user finds it as it was.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

/// Starts every device now, and not at its first use.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    for number in 0..Runtime::get().map_or(0, Runtime::device_count) {
        routine("__tgt_init_all_rtls", || side(number.cast_signed()));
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
