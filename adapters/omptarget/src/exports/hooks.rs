//! The way in for the hooks that instrumented programs call.

use offsim_domain::check::shadow::{AccessHook, Usage};

use crate::{identity, kernel_accesses, start};

/// The hooks call this as they are loaded, on the host and on a device.
#[unsafe(no_mangle)]
extern "C" fn offsim_check_connect(sees_free: bool) -> Option<AccessHook> {
    // A device may have the host's state too, if a preloaded library has called us before its start.
    if identity::get().is_some() {
        return Some(kernel_accesses::ask_host);
    }
    start::library()?.checker.as_ref()?.connect_hooks(sees_free);
    Some(ask_checker)
}

extern "C" fn ask_checker(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    let checker = start::library().and_then(|library| library.checker.as_ref());
    checker.is_some_and(|it| it.host_access(start..start.saturating_add(len), usage, caller))
}
