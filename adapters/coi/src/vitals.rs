//! Whether a process lives, and what it was doing when it died.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use offsim_ports::{Blame, Cause, CoiError, Death};
use parking_lot::{Condvar, Mutex};

use crate::checked::{Failure, Status};

/// Whose work a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The front end's. It is to blame if the process dies.
    Kernel,
    /// This backend's.
    Service,
}

#[derive(Debug)]
pub(crate) struct Vitals {
    /// The host process, so that its forked children can be told from it.
    owner: u32,
    /// Whether a thread waits for the process, and will report its end with the true cause.
    is_watched: bool,
    /// Whether the state has a cause, for those who take no lock.
    has_cause: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Once there is one, no work starts.
    cause: Option<Cause>,
    /// The process has ended, so no work will finish.
    is_gone: bool,
    /// The calls that have not returned, by purpose.
    pending: [usize; 2],
}

impl Vitals {
    pub(crate) fn new(is_watched: bool) -> Self {
        let (has_cause, state, changed) = Default::default();
        Self { owner: std::process::id(), is_watched, has_cause, state, changed }
    }

    /// It comes before any lock, which a forked child may have inherited from another thread.
    pub(crate) fn check_owner(&self) -> Result<(), CoiError> {
        if std::process::id() == self.owner { Ok(()) } else { Err(CoiError::Forked) }
    }

    /// Whether work may start.
    pub(crate) fn check(&self) -> Result<(), CoiError> {
        self.check_owner()?;
        if self.has_cause.load(Acquire) { Err(self.death(Purpose::Service)) } else { Ok(()) }
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.state.lock().is_gone
    }

    /// The death, as a call that it cut short sees it.
    pub(crate) fn death(&self, purpose: Purpose) -> CoiError {
        let state = self.state.lock();
        let cause = state.cause.unwrap_or(Cause::Unknown);
        let blame = match (cause, state.pending[Purpose::Kernel as usize], purpose) {
            (Cause::Stopped | Cause::Signal(libc::SIGKILL), ..) | (_, 0, _) => Blame::Nobody,
            (.., Purpose::Service) => Blame::AnotherCall,
            (_, 1, Purpose::Kernel) => Blame::ThisCall,
            (.., Purpose::Kernel) => Blame::OneOfSeveral,
        };
        CoiError::ProcessDied(Death::new(cause, blame))
    }

    /// The error for a failure of COI's, which may be the first news of the death.
    pub(crate) fn explain(&self, failure: Failure, purpose: Purpose) -> CoiError {
        if failure.status == Status::ProcessDied {
            if self.is_watched {
                self.wait_until(|| false);
            } else {
                self.expire(Cause::Unknown);
            }
        }
        if self.has_cause.load(Acquire) { self.death(purpose) } else { failure.into() }
    }

    pub(crate) fn begin_call(&self, purpose: Purpose) {
        self.state.lock().pending[purpose as usize] += 1;
    }

    /// Wakes those who wait. A call that met the death stays counted, for the blame.
    pub(crate) fn end_call(&self, purpose: Purpose, outcome: Result<(), Failure>) {
        let has_died = outcome.is_err_and(|failure| failure.status == Status::ProcessDied);
        self.state.lock().pending[purpose as usize] -= usize::from(!has_died);
        self.changed.notify_all();
    }

    /// Lets no more work start, and tells whether the process is alive with nothing to do.
    pub(crate) fn condemn(&self) -> bool {
        let mut state = self.state.lock();
        state.cause.get_or_insert(Cause::Stopped);
        self.has_cause.store(true, Release);
        !state.is_gone && state.pending == [0; 2]
    }

    /// Records that the process has ended. An earlier cause stands.
    pub(crate) fn expire(&self, cause: Cause) {
        let mut state = self.state.lock();
        state.cause.get_or_insert(cause);
        state.is_gone = true;
        self.has_cause.store(true, Release);
        self.changed.notify_all();
    }

    /// Waits until the process is gone, or a call's end has made `is_done` true.
    pub(crate) fn wait_until(&self, is_done: impl Fn() -> bool) {
        self.changed.wait_while(&mut self.state.lock(), |state| !state.is_gone && !is_done());
    }

    /// Waits until the process is gone, for at most `grace`.
    pub(crate) fn allow(&self, grace: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| !state.is_gone, grace);
    }
}
