//! Waiting for signals with no handlers, so that the program inherits the user's dispositions.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::c_int;
use rustix::process::{Pid, Resource, Rlimit, setrlimit};

use crate::signal::{SignalSet, die_of};

/// The signals that stop and continue a job, or that mean nothing by default. They reach the whole
/// process group by themselves.
const LEFT_ALONE: [c_int; 6] =
    [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// What [`wait`] has received.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// A child has ended.
    Child,
    /// The user has typed an interrupt, which the terminal has sent to the program too.
    Keyboard,
    /// A signal that is meant for the program.
    Relay(c_int),
}

/// The settings that this process changes for itself, as they were before.
#[derive(Clone, Copy)]
pub(super) struct Inherited {
    blocked: SignalSet,
    ignores_children: bool,
}

/// `SIGCHLD`, and every signal that can be caught and would end a process.
fn supervised() -> SignalSet {
    SignalSet::all_except(&LEFT_ALONE)
}

/// Waits for one of the supervised signals, which all threads must have blocked.
pub(super) fn wait() -> io::Result<Event> {
    let (SignalSet(set), mut info) = (supervised(), MaybeUninit::uninit());
    // SAFETY: `set` is initialised, and `info` has room for what the call writes.
    while unsafe { libc::sigwaitinfo(&raw const set, info.as_mut_ptr()) } < 0 {
        let cause = io::Error::last_os_error();
        if cause.kind() != io::ErrorKind::Interrupted {
            return Err(cause);
        }
    }
    // SAFETY: `sigwaitinfo` has succeeded, so it has filled `info` in.
    let info = unsafe { info.assume_init() };
    Ok(match info.si_signo {
        libc::SIGCHLD => Event::Child,
        libc::SIGINT | libc::SIGQUIT if info.si_code == libc::SI_KERNEL => Event::Keyboard,
        signal => Event::Relay(signal),
    })
}

impl Inherited {
    /// Blocks the supervised signals, and stops ignoring `SIGCHLD`. While
    /// that is ignored, the kernel throws away the statuses of children.
    pub(super) fn take_over() -> Self {
        let blocked = supervised().apply(libc::SIG_BLOCK);
        Self { blocked, ignores_children: set_ignored(libc::SIGCHLD, false) }
    }

    /// Puts the settings back. It is safe to call between `fork` and `exec`.
    pub(super) fn restore(&self) {
        set_ignored(libc::SIGCHLD, self.ignores_children);
        self.blocked.apply(libc::SIG_SETMASK);
    }
}

/// Makes `signal` be ignored or have its default action, and returns whether it was ignored.
fn set_ignored(signal: c_int, is_ignored: bool) -> bool {
    let action = if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action is a handler, so no code of this process will run for the signal.
    unsafe { libc::signal(signal, action) == libc::SIG_IGN }
}

/// Sends a child any signal, real-time ones too. A child that has just ended needs none.
pub(super) fn send(process: Pid, signal: c_int) {
    // SAFETY: `kill` takes no pointers, and a child has the signal, so no code runs in this process.
    unsafe { libc::kill(process.as_raw_pid(), signal) };
}

/// Ends this process as another has ended: with the same exit status, or by the same signal.
pub fn exit_as(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else { std::process::exit(status.code().unwrap_or(1)) };
    // This process's core file would replace the other's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    die_of(signal)
}
