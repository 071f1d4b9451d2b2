//! What a binary calls as it is loaded and unloaded, and what its mappers call.

use std::ffi::{c_char, c_void};

use offsim_domain::HostAddr;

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
        runtime.require(requirements);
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
