//! The completion of copies and calls.

use std::io;
use std::sync::{Arc, OnceLock};

use offsim_domain::{HostAddr, Span};
use offsim_ports::CoiError;

use super::call::Call;
use super::process::Link;
use crate::checked::{Arrays, Failure, WaitMode};
use crate::liveness::Purpose;
use crate::raw;

/// The completion of a copy or a call.
#[derive(Clone, Debug)]
pub struct Event(Option<Arc<Pending>>);

#[derive(Debug)]
struct Pending {
    work: Work,
    /// Setting this also stores a call's output, which therefore happens only once.
    outcome: OnceLock<Result<(), CoiError>>,
}

#[derive(Debug)]
enum Work {
    Call(Call, Span<HostAddr>),
    Copy(Transfers),
}

/// The parts of one copy that COI has taken.
#[derive(Debug, Default)]
pub(super) struct Transfers {
    pub(super) events: Vec<raw::Event>,
    /// Why COI took no more parts.
    pub(super) refusal: Option<Failure>,
    /// The descriptors. They are kept because COI's headers do not promise that it copies them.
    pub(super) arrays: Option<Box<Arrays>>,
}

impl Event {
    /// The event of work that was done at once.
    pub(super) const DONE: Self = Self(None);

    /// # Safety
    /// `output` has the call's capacity, and stays writable until the event is seen to have fired.
    pub(super) unsafe fn of_call(call: Call, output: Span<HostAddr>) -> Self {
        Self::new(Work::Call(call, output))
    }

    pub(super) fn of_copy(transfers: Transfers) -> Self {
        Self::new(Work::Copy(transfers))
    }

    fn new(work: Work) -> Self {
        Self(Some(Arc::new(Pending { work, outcome: OnceLock::new() })))
    }

    fn unsettled_parts(&self) -> &[raw::Event] {
        match self.0.as_deref().filter(|pending| pending.outcome.get().is_none()) {
            Some(Pending { work: Work::Call(call, _), .. }) => std::slice::from_ref(&call.event),
            Some(Pending { work: Work::Copy(transfers), .. }) => &transfers.events,
            None => &[],
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Work::Copy(transfers), None) = (&mut self.work, self.outcome.get()) {
            // Nobody waited, so we never learn when COI is done with them.
            std::mem::forget(transfers.arrays.take());
        }
    }
}

impl Link {
    /// The dependencies to give COI for work that comes `after` some events. The emulator takes no
    /// dependencies, so on the emulator this waits for the events instead.
    pub(super) fn dependencies(&self, after: &[Event]) -> Vec<raw::Event> {
        if self.emulation.is_some() {
            // A dependency only orders the work. Its failure goes to whoever waits for it.
            for event in after {
                let _ = self.wait(event);
            }
            return Vec::new();
        }
        after.iter().flat_map(Event::unsettled_parts).copied().collect()
    }

    pub(super) fn wait(&self, event: &Event) -> Result<(), CoiError> {
        self.outcome(event, WaitMode::Wait).expect("a wait ends with an outcome")
    }

    /// The outcome of an event's work, if the event has fired.
    pub(super) fn outcome(&self, event: &Event, mode: WaitMode) -> Option<Result<(), CoiError>> {
        let Some(Pending { work, outcome }) = event.0.as_deref() else { return Some(Ok(())) };
        if let Some(known) =
            outcome.get().cloned().or_else(|| self.liveness.check_owner().err().map(Err))
        {
            return Some(known);
        }
        let outcome = match work {
            Work::Copy(transfers) => {
                let copied = self.copy_outcome(transfers, mode)?;
                outcome.get_or_init(|| copied)
            }
            Work::Call(call, output) => {
                let answer = self.answer(call, mode)?;
                outcome.get_or_init(|| {
                    // A call's output may be too short for the reason, but only a panic fails one.
                    let bytes = answer?.map_err(|_| {
                        let cause = io::Error::other("it panicked");
                        CoiError::system("finish a function on the device", cause)
                    })?;
                    // SAFETY: nobody has seen the event fire, and the answer fits the call's
                    // capacity, which `output` has.
                    unsafe { output.start().as_ptr::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
                    Ok(())
                })
            }
        };
        Some(outcome.clone())
    }

    /// It waits for every part, even after one has failed, since each uses the user's memory.
    fn copy_outcome(&self, transfers: &Transfers, mode: WaitMode) -> Option<Result<(), CoiError>> {
        let Some(api) = self.api() else { return Some(Err(self.liveness.death(Purpose::Service))) };
        let mut outcome = transfers.refusal.map_or(Ok(()), Err);
        // The last part is the likeliest to be pending, so a poll asks about it first.
        for &event in transfers.events.iter().rev() {
            // SAFETY: `api` is the library of the process that made this copy, and so of its
            // events.
            outcome = outcome.and(unsafe { api.outcome(event, mode) }?);
        }
        Some(outcome.map_err(|failure| self.liveness.explain(failure, Purpose::Service)))
    }
}
