//! The way in for the hooks that instrumented programs call.

use offsim_openmp_shared::{identity, listeners};
use offsim_ports::hooks::Listener;

use crate::library::library;

/// The hooks call this as they are loaded, on the host and on a device.
#[unsafe(no_mangle)]
extern "C" fn offsim_check_connect_gomp(sees_free: bool) -> Option<&'static Listener> {
    if identity::get().is_some() {
        return Some(listeners::connect_device());
    }
    Some(listeners::connect_host(library()?.checker.as_ref()?, sees_free))
}
