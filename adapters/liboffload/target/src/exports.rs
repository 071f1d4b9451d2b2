//! The C symbols, apart from the `omp_*_target` family.
//!
//! Those that are `unsafe` require what `liboffloadmic.h` says of their parameters. The notes here
//! call those rules "the ABI".

#![allow(non_snake_case, clippy::used_underscore_items, reason = "the ABI has the names")]

use std::ffi::{c_char, c_int, c_void};

use offsim_domain::HostAddr;
use offsim_domain::wire::Failure;
use offsim_liboffload_shared::descriptors::{self, VarDesc};
use offsim_liboffload_shared::libc_support::{SINK_NAME, aligned_malloc, array, say, text};
use offsim_liboffload_shared::tables::{Node, set_version};
use offsim_ports::SinkPort;
use offsim_runtime_sink::serve;

use crate::kernels::{Entries, IDENTITY, PHYSICAL_DEVICE};
use crate::run::Run;
use crate::tables::{self, Module};

#[unsafe(no_mangle)]
pub(crate) extern "C" fn __offload_target_main() {
    // SAFETY: the ABI has a sink's `main` call this first, before it has started any thread.
    if let Some(sink) = unsafe { offsim_backend::connect(SINK_NAME) } {
        let entries = Entries::on(sink.engine_index());
        // SAFETY: only offsim's host library starts a sink of this name, and the sink of a backend
        // of this build passes on only what that host sent.
        unsafe { serve(sink, &entries) }
    }
    end("this program runs on a device, where offsim's liboffloadmic_host starts it")
}

#[cold]
fn end(cause: impl std::fmt::Display) -> ! {
    say("error", cause);
    // Exit handlers must not run while other kernels do.
    offsim_linux::process::exit_immediately(1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_target_enter(
    run: Option<&mut Run<'_, '_>>,
    count: c_int,
    vars: *const VarDesc,
    names: *const [*const c_char; 2],
) {
    // SAFETY: by the ABI, `vars` is null or has `count` descriptors of the entry's own variables,
    // which stay in scope until it leaves. `names` is null or has a pair of C strings for each.
    unsafe {
        let (Some(run), Some(vars)) = (run, array(vars, count)) else {
            end("an entry has passed a null handle or list to __offload_target_enter")
        };
        match descriptors::enter(run.region, vars) {
            Ok(()) => {}
            Err(Failure::Variable { position, cause }) => {
                let name = array(names, count).and_then(|names| text(names.get(position)?[0]));
                let name =
                    name.map_or(position.to_string(), |name| format!("`{}`", name.escape_ascii()));
                end(format_args!("the sink refuses variable {name}: {cause}"))
            }
            Err(failure) => end(failure),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_target_leave(run: Option<&mut Run<'_, '_>>) {
    let Some(run) = run else { end("an entry has passed a null handle to __offload_target_leave") };
    // SAFETY: by the ABI, an entry calls this while the variables that it entered with are in
    // scope.
    run.outcome = unsafe { run.region.leave() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_register_tables(
    entries: *const Node,
    functions: *const Node,
    statics: *const Node,
) {
    let nodes = [(entries, "entries"), (functions, "functions"), (statics, "statics")];
    // SAFETY: by the ABI, each node heads one of the module's tables of names and addresses, which
    // the linker has ended.
    let tables = nodes.map(|(node, what)| unsafe { Node::addresses(node, what) });
    tables::change(|modules| {
        modules.push(Module { nodes: nodes.map(|it| HostAddr::of(it.0)), tables });
    });
}

#[unsafe(no_mangle)]
extern "C" fn __offload_unregister_tables(
    entries: *const Node,
    functions: *const Node,
    statics: *const Node,
) {
    let nodes = [entries, functions, statics].map(HostAddr::of);
    tables::change(|modules| modules.retain(|module| module.nodes != nodes));
}

#[unsafe(no_mangle)]
extern "C" fn __offload_set_version(version: c_int) {
    set_version(version);
}

#[unsafe(export_name = "_Z16__offload_mallocmm")]
extern "C" fn offload_malloc(size: usize, align: usize) -> *mut c_void {
    aligned_malloc(size, align)
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_number_of_devices() -> c_int {
    IDENTITY.get().map_or(-1, |identity| identity.count.cast_signed())
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_get_device_number() -> c_int {
    IDENTITY.get().map_or(-1, |identity| identity.index.cast_signed())
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_get_physical_device_number() -> c_int {
    PHYSICAL_DEVICE.get().map_or(-1, |number| number.cast_signed())
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> c_int {
    _Offload_number_of_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_default_device() -> c_int {
    _Offload_get_device_number()
}

/// A device cannot offload, so its default is always itself.
#[unsafe(no_mangle)]
extern "C" fn omp_set_default_device(_: c_int) {}
