//! The way to the checkers, of which each offload runtime has its own.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use offsim_domain::check::shadow::{AccessHook, CONNECT, Usage};
use offsim_linux::library::Symbol;

use crate::temporaries;

/// For LLVM's runtime and for GCC's, the symbol to connect by and the hook that it gave. A process
/// may have both.
static RUNTIMES: [(&CStr, OnceLock<AccessHook>); 2] =
    [(CONNECT, OnceLock::new()), (c"offsim_check_connect_gomp", OnceLock::new())];

/// Finds each runtime, unless that is done. `sees_free` says whether the hooks hear of every `free`.
/// The first instrumented module may not use a runtime, so each module tries again.
pub(crate) fn connect(sees_free: bool) {
    for (name, known) in RUNTIMES.iter().filter(|(_, known)| known.get().is_none()) {
        let hook = Symbol::global(name).and_then(|symbol| {
            // SAFETY: the runtime defines this symbol with this type, and is never unloaded.
            let connect = unsafe { symbol.function::<extern "C" fn(bool) -> Option<AccessHook>>() };
            connect(sees_free)
        });
        if let Some(hook) = hook {
            known.get_or_init(|| hook);
        }
    }
}

/// Tells the checkers that the code which returns to `caller` is about to use `bytes`. The result
/// says whether that is a finding.
#[inline]
pub(crate) fn tell(bytes: &Range<u64>, usage: Usage, caller: u64) -> bool {
    let ask = |bytes: &Range<u64>, usage| ask_each(bytes, usage, caller);
    temporaries::take_in(bytes, usage, &ask) | ask(bytes, usage)
}

#[inline]
fn ask_each(bytes: &Range<u64>, usage: Usage, caller: u64) -> bool {
    let mut is_finding = false;
    for hook in RUNTIMES.iter().filter_map(|(_, hook)| hook.get()) {
        is_finding |= hook(bytes.start, bytes.end - bytes.start, usage, caller);
    }
    is_finding
}
