//! Whether a process lives, and what it was doing when it died.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use offsim_linux::process::Owner;
use offsim_linux::signal::SIGKILL;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_ports::{Blame, Cause, CoiError, Death};

use crate::checked::{Failure, Status};

/// Whose work a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The call runs the front end's code, and gets the blame if the process dies.
    Kernel,
    /// The call serves this backend, as finding a symbol does.
    Service,
}

#[derive(Debug)]
pub(crate) struct Liveness {
    /// The host process, so that its forked children can be told from it.
    owner: Owner,
    /// Whether a thread waits for the process, and will report its end with the true cause.
    is_watched: bool,
    /// Whether the state has a cause. It can be read without the lock.
    has_cause: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Why the process has ended, or is ending. Once there is a cause, no work starts.
    cause: Option<Cause>,
    /// The process has ended, so no work will finish.
    is_gone: bool,
    /// The number of calls that have not returned, for each [`Purpose`].
    pending: [usize; 2],
}

impl Liveness {
    pub(crate) fn new(is_watched: bool) -> Self {
        let (has_cause, state, changed) = Default::default();
        Self { owner: Owner::this_process(), is_watched, has_cause, state, changed }
    }

    /// Refuses a forked child. Call this before taking any lock, since the child may have inherited
    /// one from a thread that it lacks.
    pub(crate) fn check_owner(&self) -> Result<(), CoiError> {
        if self.owner.is_this_process() { Ok(()) } else { Err(CoiError::Forked) }
    }

    /// Whether work may start.
    pub(crate) fn check(&self) -> Result<(), CoiError> {
        self.check_owner()?;
        if self.has_cause.load(Acquire) { Err(self.death(Purpose::Service)) } else { Ok(()) }
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.state.lock().is_gone
    }

    /// The error of a call that the process's death has cut short.
    pub(crate) fn death(&self, purpose: Purpose) -> CoiError {
        let state = self.state.lock();
        let cause = state.cause.unwrap_or(Cause::Unknown);
        let blame = match (cause, state.pending[Purpose::Kernel as usize], purpose) {
            (Cause::Stopped | Cause::Signal(SIGKILL), ..) | (_, 0, _) => Blame::Nobody,
            (.., Purpose::Service) => Blame::AnotherCall,
            (_, 1, Purpose::Kernel) => Blame::ThisCall,
            (.., Purpose::Kernel) => Blame::OneOfSeveral,
        };
        CoiError::ProcessDied(Death::new(cause, blame))
    }

    /// The error for a failed call of COI. The failure may be the first sign that the process died.
    pub(crate) fn explain(&self, failure: Failure, purpose: Purpose) -> CoiError {
        if failure.status == Status::ProcessDied {
            if self.is_watched {
                self.wait_until(|| false);
            } else {
                self.record_end(Cause::Unknown);
            }
        }
        if self.has_cause.load(Acquire) { self.death(purpose) } else { failure.into() }
    }

    pub(crate) fn begin_call(&self, purpose: Purpose) {
        self.state.lock().pending[purpose as usize] += 1;
    }

    /// Wakes the waiting threads. A call that failed because the process died stays counted, so
    /// that it can be blamed.
    pub(crate) fn end_call(&self, purpose: Purpose, outcome: Result<(), Failure>) {
        let has_died = outcome.is_err_and(|failure| failure.status == Status::ProcessDied);
        self.state.lock().pending[purpose as usize] -= usize::from(!has_died);
        self.changed.notify_all();
    }

    /// Lets no more work start, and tells whether the process is alive with nothing to do.
    pub(crate) fn begin_stop(&self) -> bool {
        let mut state = self.state.lock();
        state.cause.get_or_insert(Cause::Stopped);
        self.has_cause.store(true, Release);
        !state.is_gone && state.pending == [0; 2]
    }

    /// Records that the process has ended. An earlier cause stands.
    pub(crate) fn record_end(&self, cause: Cause) {
        let mut state = self.state.lock();
        state.cause.get_or_insert(cause);
        state.is_gone = true;
        self.has_cause.store(true, Release);
        self.changed.notify_all();
    }

    /// Waits until the process is gone, or a call's end has made `is_done` true.
    pub(crate) fn wait_until(&self, is_done: impl Fn() -> bool) {
        drop(self.changed.wait_while(self.state.lock(), |state| !state.is_gone && !is_done()));
    }

    /// Waits until the process is gone, for at most `time_limit`.
    pub(crate) fn wait_for_end(&self, time_limit: Duration) {
        drop(self.changed.wait_while_for(self.state.lock(), |state| !state.is_gone, time_limit));
    }
}
