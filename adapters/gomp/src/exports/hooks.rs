//! The way in for the hooks that instrumented programs call.

use offsim_domain::check::shadow::{AccessHook, Usage};
use offsim_openmp_shared::fatal::Host;
use offsim_openmp_shared::{identity, kernel_accesses};

use crate::library::{Gcc, library};

/// The hooks call this as they are loaded, on the host and on a device.
#[unsafe(no_mangle)]
extern "C" fn offsim_check_connect_gomp(sees_free: bool) -> Option<AccessHook> {
    if identity::get().is_some() {
        return Some(kernel_accesses::ask_host);
    }
    library()?.checker.as_ref()?.connect_hooks(sees_free);
    Some(ask_checker)
}

extern "C" fn ask_checker(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    Gcc::checker().is_some_and(|it| it.host_access(start..start.saturating_add(len), usage, caller))
}
