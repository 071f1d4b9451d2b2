//! What each module's constructor and destructor call.

use std::ffi::{c_int, c_void};

use offsim_domain::intel::Static;
use offsim_domain::{ByteLen, HostAddr};
use offsim_liboffload_shared::libc_support::say;
use offsim_liboffload_shared::tables::{HostStatic, Node, set_version};
use offsim_runtime_host::intel::HostTables;

use crate::image::{BadImage, Image};
use crate::problem::routine;
use crate::runtime::Runtime;

#[unsafe(no_mangle)]
extern "C" fn __offload_set_version(version: c_int) {
    set_version(version);
}

/// Only the sink runs entries, so the host's table of them is not read.
#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_register_tables(
    entries: *const Node,
    functions: *const Node,
    statics: *const Node,
) {
    let Ok(runtime) = Runtime::get() else { return };
    let nodes = [entries, functions, statics].map(HostAddr::of);
    // SAFETY: by the ABI, each node heads one of the module's tables, which the linker has ended.
    // Its statics are those of its image too, and live until it unregisters the tables.
    unsafe {
        let statics = Node::statics(statics).into_iter().map(|(name, variable)| {
            let HostStatic { address, size, is_counted } = variable;
            Static { name, address, len: ByteLen::new(size), is_counted }
        });
        let tables = HostTables {
            functions: Node::addresses(functions, "functions"),
            statics: statics.collect(),
        };
        runtime.register_tables(nodes, tables);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __offload_unregister_tables(
    entries: *const Node,
    functions: *const Node,
    statics: *const Node,
) {
    if let Ok(runtime) = Runtime::get() {
        runtime.unregister_tables([entries, functions, statics].map(HostAddr::of));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_target_image_is_executable(image: *const c_void) -> bool {
    // SAFETY: by the ABI, `image` is null or is a size, a name and a file in the calling module.
    unsafe { Image::read(image) }.is_ok_and(|image| image.is_executable)
}

/// For the executable, the result says whether there is a device to run it on.
#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_register_image(bytes: *const c_void) -> bool {
    let Some(runtime) = routine("__offload_register_image", Runtime::get) else { return false };
    let register = || {
        // SAFETY: by the ABI, `bytes` is a size, a name and a file, and the module unregisters the
        // image before it is unloaded.
        let image = unsafe { Image::read(bytes) }?;
        if !image.is_executable {
            // SAFETY: the program was built to run this library on its devices, and the module
            // keeps the image in memory until it unregisters it.
            unsafe { runtime.register_library(HostAddr::of(bytes), image) };
            return Ok(true);
        }
        runtime.register_executable(&image)?;
        routine("starting the devices", || Ok(runtime.host.on_program_start()?));
        Ok(runtime.host.device_count() > 0)
    };
    register().unwrap_or_else(|cause: BadImage| {
        say("warning", format_args!("an image is refused: {cause}"));
        false
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_unregister_image(image: *const c_void) {
    let Ok(runtime) = Runtime::get() else { return };
    // SAFETY: by the ABI, `image` is null or is a size, a name and a file in the calling module.
    if unsafe { __offload_target_image_is_executable(image) } {
        runtime.shut_down();
    } else {
        runtime.unregister_library(HostAddr::of(image));
    }
}
