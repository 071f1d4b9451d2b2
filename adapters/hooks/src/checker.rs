//! The way to the checkers, of which each offload runtime has its own.

use std::ffi::CStr;
use std::ops::Range;
use std::ptr::{from_ref, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

use offsim_domain::check::shadow::{CONNECT, Mode, Usage};
use offsim_linux::asan::GRANULE;
use offsim_linux::library::Symbol;
use offsim_ports::hooks::{Connect, Event, Listener};

use crate::{shadow, temporaries};

/// For LLVM's runtime and for GCC's, the symbol to connect by and the listener that it gave. A process
/// may have both.
static RUNTIMES: [(&CStr, OnceLock<&Listener>); 2] =
    [(CONNECT, OnceLock::new()), (c"offsim_check_connect_gomp", OnceLock::new())];

/// The first listener to connect, for the hooks that are written in assembly. Only a device looks for races,
/// and that has one runtime, which connects before it starts a search.
pub(crate) static FIRST: AtomicPtr<Listener> = AtomicPtr::new(null_mut());

/// Finds each runtime, unless that is done. `sees_free` says whether the hooks hear of every `free`.
/// The first instrumented module may not use a runtime, so each module tries again.
pub(crate) fn connect(sees_free: bool) {
    for (name, known) in RUNTIMES.iter().filter(|(_, known)| known.get().is_none()) {
        let listener = Symbol::global(name).and_then(|symbol| {
            // SAFETY: the runtime defines this symbol with this type, and is never unloaded.
            let connect = unsafe { symbol.function::<Connect>() };
            connect(sees_free)
        });
        if let Some(listener) = listener {
            known.get_or_init(|| listener);
            _ = FIRST.compare_exchange(null_mut(), from_ref(listener).cast_mut(), Release, Relaxed);
        }
    }
}

#[inline]
pub(crate) fn listeners() -> impl Iterator<Item = &'static Listener> {
    RUNTIMES.iter().filter_map(|(_, listener)| listener.get().copied())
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
    let ask = |it: &Listener| (it.poisoned)(bytes.start, bytes.end - bytes.start, usage, caller);
    listeners().fold(false, |is_finding, listener| is_finding | ask(listener))
}

/// Whether any checker is listening.
pub(crate) fn is_connected() -> bool {
    listeners().next().is_some()
}

pub(crate) fn announce(event: &Event) {
    listeners().for_each(|listener| (listener.event)(event));
}

/// Announces an event that only the search for races needs.
#[inline]
pub(crate) fn announce_if_watched(event: &Event) {
    if shadow::memory().mailbox().is_watched() {
        announce(event);
    }
}

/// Whether any access is wanted, poisoned or not.
#[inline]
pub(crate) fn is_recording() -> bool {
    let mailbox = shadow::memory().mailbox();
    mailbox.is_traced() || mailbox.is_watched()
}

/// Tells of an access for the sake of its kernel's footprint and races, if those are wanted.
#[inline]
pub(crate) fn record(start: u64, len: u64, caller: u64, mode: Mode) {
    let memory = shadow::memory();
    // A store that libc makes has no instruction of the user's.
    if caller == 0 || len == 0 {
        return;
    }
    if memory.mailbox().is_traced() && memory.byte(start / GRANULE).load(Relaxed) != 0 {
        listeners().for_each(|listener| (listener.traced)(start, len, caller, mode));
    }
    if memory.mailbox().is_watched() {
        listeners().for_each(|listener| (listener.watched)(start, len, caller, mode));
    }
}
