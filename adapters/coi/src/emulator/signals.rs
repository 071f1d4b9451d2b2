//! Keeping signals away from a thread.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// While this lives, its thread takes no signal but those of faults. The threads that it starts
/// meanwhile never do.
pub(crate) struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    pub(crate) fn new() -> Self {
        let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
        let blocked = set_of((1..=libc::SIGRTMAX()).filter(|signal| !faults.contains(signal)));
        let mut before = set_of([]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before) };
        Self(before)
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        block_only(&self.0);
    }
}

pub(super) fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a set of zeros is empty. A signal that glibc keeps for itself is left out.
    unsafe {
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// It is safe between `fork` and `exec`.
pub(super) fn block_only(signals: &libc::sigset_t) {
    // SAFETY: the set is initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, signals, null_mut()) };
}
