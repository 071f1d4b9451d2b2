//! Signals: their numbers, blocking them, and dying of one.

use std::ffi::c_int;
use std::fmt;
use std::mem::MaybeUninit;

pub use libc::{SIGABRT, SIGBUS, SIGKILL, SIGSEGV, SIGSTKFLT};

use crate::process::exit_immediately;

/// The signals by which a thread crashes.
pub const CRASHES: [c_int; 7] =
    [SIGSEGV, SIGBUS, libc::SIGILL, libc::SIGFPE, SIGABRT, libc::SIGTRAP, libc::SIGSYS];

/// Signals that are sent to a whole process group, such as Ctrl-C's. A device blocks them, since it
/// is for the host to decide whether they end the program.
pub(crate) const GROUP_SIGNALS: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// A set of signals.
#[derive(Clone, Copy)]
pub(crate) struct SignalSet(pub(crate) libc::sigset_t);

impl SignalSet {
    /// The signals that glibc keeps for itself are left out.
    pub(crate) fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: a `sigset_t` is an array of integers, and zeros are the empty set.
        let mut set = unsafe { MaybeUninit::<libc::sigset_t>::zeroed().assume_init() };
        for signal in signals {
            // SAFETY: `set` is initialised, and the call refuses a number that is out of range.
            unsafe { libc::sigaddset(&raw mut set, signal) };
        }
        Self(set)
    }

    pub(crate) fn all_except(signals: &[c_int]) -> Self {
        Self::of((1..=libc::SIGRTMAX()).filter(|signal| !signals.contains(signal)))
    }

    /// Changes this thread's mask as `pthread_sigmask` does, and returns the old one. It is safe
    /// between `fork` and `exec`.
    pub(crate) fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are initialised, and the call writes only to `before`.
        unsafe { libc::pthread_sigmask(how, &raw const self.0, &raw mut before.0) };
        before
    }
}

/// Keeps signals away from this thread until it is dropped. A thread that is started meanwhile
/// inherits the mask, and keeps it.
#[must_use]
pub struct Blocked(SignalSet);

impl Blocked {
    /// Blocks every signal.
    pub fn all() -> Self {
        Self(SignalSet::all_except(&[]).apply(libc::SIG_BLOCK))
    }

    /// Blocks every signal but those of [`CRASHES`].
    pub fn all_but_crashes() -> Self {
        Self(SignalSet::all_except(&CRASHES).apply(libc::SIG_BLOCK))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.0.apply(libc::SIG_SETMASK);
    }
}

impl fmt::Debug for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocked").finish_non_exhaustive()
    }
}

/// Lets this thread's crashes reach their handlers. Linux kills a process that crashes with the
/// signal blocked.
pub fn unblock_crashes() {
    SignalSet::of(CRASHES).apply(libc::SIG_UNBLOCK);
}

/// Ends the process as `signal` does by default. A signal handler may call this.
///
/// Linux drops such a signal for process 1 of a container, which therefore exits with the status
/// that a shell gives for the signal.
pub fn die_of(signal: c_int) -> ! {
    crate::crash_mark::set_all(signal.unsigned_abs().into());
    // SAFETY: the default action runs no code of this process.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    SignalSet::of([signal]).apply(libc::SIG_UNBLOCK);
    raise(signal);
    exit_immediately(128 + signal)
}

/// Ends the process with `SIGABRT`, after the program's handler if it has one.
///
/// In process 1 of a container, C's `abort` ends with a segmentation fault instead.
pub fn abort() -> ! {
    SignalSet::of([SIGABRT]).apply(libc::SIG_UNBLOCK);
    raise(SIGABRT);
    die_of(SIGABRT)
}

fn raise(signal: c_int) {
    // SAFETY: a handler must be sound at any point of the program, so it is sound here.
    unsafe { libc::raise(signal) };
}
