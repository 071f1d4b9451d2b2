//! The way in for the hooks that instrumented programs call.

use offsim_openmp_shared::listeners;
use offsim_ports::hooks::Listener;

use crate::{identity, start};

/// The hooks call this as they are loaded, on the host and on a device.
#[unsafe(no_mangle)]
extern "C" fn offsim_check_connect(sees_free: bool) -> Option<&'static Listener> {
    // A device may have the host's state too, if a preloaded library has called us before its start.
    if identity::get().is_some() {
        return Some(listeners::connect_device());
    }
    Some(listeners::connect_host(start::library()?.checker.as_ref()?, sees_free))
}
