//! The completion of an offload that the host did not wait for.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use offsim_domain::order::Clock;
use offsim_linux::sync::{Condvar, Mutex};

use crate::observers::Observers;
use crate::reorder::Ticket;
use crate::{Error, Traffic};

/// How an offload ended.
pub type Outcome = Result<Traffic, Error>;

type Callback = Box<dyn FnOnce(&Outcome) + Send>;

/// The completion of an offload. Any thread may wait for it, any number of times.
#[derive(Clone)]
pub struct Signal(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    fired: Condvar,
    ticket: OnceLock<Ticket>,
    /// The observers that keep an order, and the work that is over once the offload is.
    order: OnceLock<(Observers, Clock)>,
    /// The payload of the first panic of a callback that ran on the stream's thread.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[derive(Default)]
struct State {
    outcome: Option<Outcome>,
    callbacks: Vec<Callback>,
    /// The tasks that await the outcome.
    wakers: Vec<Waker>,
    /// The offload is over, though its callbacks may not be.
    has_ended: bool,
}

impl Signal {
    pub(crate) fn new() -> Self {
        let state = Mutex::default();
        let (fired, ticket, panic) = (Condvar::new(), OnceLock::new(), Mutex::default());
        Self(Arc::new(Shared { state, fired, ticket, order: OnceLock::new(), panic }))
    }

    /// The offload's place in the schedule, if asynchronous work is being reordered.
    pub(crate) fn ticket(&self) -> &OnceLock<Ticket> {
        &self.0.ticket
    }

    /// Has `observers` told that the work in `clock` is over, whenever a thread learns that the offload is.
    pub(crate) fn set_order(&self, observers: Observers, clock: Clock) {
        self.0.order.get_or_init(|| (observers, clock));
    }

    /// The work that is over once the offload is, if any observers keep an order.
    pub(crate) fn clock(&self) -> Option<&Clock> {
        self.0.order.get().map(|(_, clock)| clock)
    }

    fn announce(&self) {
        self.0.order.get().inspect(|(observers, clock)| observers.waited(clock));
    }

    /// Runs the callbacks, and only then wakes the waiters, as COI does.
    pub(crate) fn fire(&self, outcome: Outcome) {
        let mut state = self.0.state.lock();
        state.has_ended = true;
        // A callback may add another.
        while !state.callbacks.is_empty() {
            let callbacks = std::mem::take(&mut state.callbacks);
            drop(state);
            for callback in callbacks {
                self.keep_panic_of(|| callback(&outcome));
            }
            state = self.0.state.lock();
        }
        state.outcome = Some(outcome);
        self.0.fired.notify_all();
        let wakers = std::mem::take(&mut state.wakers);
        // An executor may poll its task from within `wake`.
        drop(state);
        for waker in wakers {
            self.keep_panic_of(|| waker.wake());
        }
    }

    /// Runs the user's code. The panic hook reports a panic, and the stream's other offloads must
    /// go on.
    fn keep_panic_of(&self, code: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(code)) {
            self.0.panic.lock().get_or_insert(panic);
        }
    }

    /// Whether the offload is over. Its callbacks may still be running.
    pub(crate) fn has_ended(&self) -> bool {
        self.0.state.lock().has_ended
    }

    /// Whether the offload has let go of its memory. If so, what the calling thread does next
    /// counts as coming after it. Its callbacks may still be running.
    pub fn join_if_ended(&self) -> bool {
        let has_ended = self.has_ended();
        has_ended.then(|| self.announce());
        has_ended
    }

    /// The outcome, if the offload is over. Otherwise `waker` is woken once it is.
    pub fn poll_or_wake(&self, waker: &Waker) -> Poll<Outcome> {
        self.release();
        // Cloning and dropping a waker run the executor's code, so neither is done under the lock.
        let waker = waker.clone();
        let mut state = self.0.state.lock();
        let Some(outcome) = state.outcome.clone() else {
            if !state.wakers.iter().any(|known| known.will_wake(&waker)) {
                state.wakers.push(waker);
            }
            return Poll::Pending;
        };
        drop(state);
        self.announce();
        Poll::Ready(outcome)
    }

    /// Lets the offload run, if the scheduler is holding it back.
    pub(crate) fn release(&self) {
        self.ticket().get().inspect(|ticket| ticket.release());
    }

    /// The outcome, if the offload is over.
    pub fn poll(&self) -> Option<Outcome> {
        self.ticket().get().inspect(|ticket| ticket.note_poll());
        self.peek().inspect(|_| self.announce())
    }

    /// The same for the runtime's own ends, which is no wait of the program's.
    pub(crate) fn peek(&self) -> Option<Outcome> {
        self.0.state.lock().outcome.clone()
    }

    /// Waits until the offload is over, and its callbacks have run.
    pub fn wait(&self) -> Outcome {
        self.release();
        let mut state = self.0.state.lock();
        let outcome = loop {
            match &state.outcome {
                Some(outcome) => break outcome.clone(),
                None => state = self.0.fired.wait(state),
            }
        };
        drop(state);
        self.announce();
        outcome
    }

    /// Calls `callback` when the offload is over: on its stream's thread, or now if it is over
    /// already. The callback holds up the stream, so it
    /// must not wait for this offload or a later one there.
    pub fn on_completion(&self, callback: impl FnOnce(&Outcome) + Send + 'static) {
        self.ticket().get().inspect(|ticket| ticket.expect_unseen_wait());
        let order = self.0.order.get().cloned();
        self.on_end(move |outcome| {
            order.inspect(|(observers, clock)| observers.waited(clock));
            callback(outcome);
        });
    }

    /// Does as [`on_completion`](Self::on_completion) with a callback by which the program does not wait.
    pub fn on_end(&self, callback: impl FnOnce(&Outcome) + Send + 'static) {
        let mut state = self.0.state.lock();
        match state.outcome.clone() {
            None => state.callbacks.push(Box::new(callback)),
            Some(outcome) => {
                drop(state);
                callback(&outcome);
            }
        }
    }

    /// Whether a callback's panic is still to be [passed on](Self::pass_on_panic).
    pub fn has_panic(&self) -> bool {
        self.0.panic.lock().is_some()
    }

    /// Resumes, once, the panic of a callback that ran on the stream's thread.
    pub fn pass_on_panic(&self) {
        let panic = self.0.panic.lock().take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signal").field(&self.peek()).finish()
    }
}
