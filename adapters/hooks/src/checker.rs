//! The way to the checker, which lives in the offload runtime.

use std::ops::Range;
use std::sync::OnceLock;

use offsim_domain::check::shadow::{AccessHook, CONNECT, Usage};
use offsim_linux::library::Symbol;

static HOOK: OnceLock<AccessHook> = OnceLock::new();

/// Finds the runtime, unless that is done. `sees_free` says whether the hooks hear of every `free`.
/// The first instrumented module may not use the runtime, so each module tries again.
pub(crate) fn connect(sees_free: bool) {
    if HOOK.get().is_some() {
        return;
    }
    let hook = Symbol::global(CONNECT).and_then(|symbol| {
        // SAFETY: the runtime defines this symbol with this type, and is never unloaded.
        let connect = unsafe { symbol.function::<extern "C" fn(bool) -> Option<AccessHook>>() };
        connect(sees_free)
    });
    if let Some(hook) = hook {
        HOOK.get_or_init(|| hook);
    }
}

/// Tells the checker that the code which returns to `caller` is about to use `bytes`. The result
/// says whether that is a finding.
#[inline]
pub(crate) fn tell(bytes: &Range<u64>, usage: Usage, caller: u64) -> bool {
    HOOK.get().is_some_and(|hook| hook(bytes.start, bytes.end - bytes.start, usage, caller))
}
