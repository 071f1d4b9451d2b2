//! The observer, which times the runtime's work and feeds both outputs.

use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::source::Verb;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Step};

use crate::account::AccountKeeper;
use crate::clock::{self, Level};
use crate::trace::Trace;
use crate::{events, exit};

/// The observer that takes the time of each step.
#[derive(Debug)]
pub struct Profiler {
    account: Option<Arc<AccountKeeper>>,
    trace: Option<Arc<Trace>>,
}

impl Profiler {
    /// A profiler, if `offsim profile` has started this process.
    pub fn from_env() -> Option<Arc<Self>> {
        Self::with_trace(None)
    }

    /// A profiler that also fills `trace`, unless neither that nor `offsim profile` needs one.
    pub fn with_trace(trace: Option<Arc<Trace>>) -> Option<Arc<Self>> {
        let account = AccountKeeper::from_env().map(Arc::new).inspect(exit::finish_at_exit);
        (account.is_some() || trace.is_some()).then(|| Arc::new(Self { account, trace }))
    }

    fn time_step(&self, level: Level, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let Some(time) = clock::time(level, edge) else { return };
        let Some(event) = events::of_step(origin, step, time, self.account.is_some()) else {
            return;
        };
        if let Some(account) = &self.account {
            account.enter(&event);
        }
        if let Some(trace) = &self.trace {
            trace.enter(&event);
        }
    }
}

impl Observer for Profiler {
    fn interest(&self) -> Interest {
        Interest::STEPS
    }

    fn operation(&self, device: u32, edge: Edge, operation: &Arc<Operation>) {
        // An account has a directive's steps, and has no use for the time of the whole.
        if let Some(trace) = &self.trace
            && operation.directive.verb != Verb::Routine
            && let Some(time) = clock::time(Level::Directive, edge)
        {
            trace.enter(&events::of_operation(device, operation, time));
        }
    }

    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        match (step, &self.account) {
            (Step::Start { .. }, Some(account)) => account.start(),
            (Step::Stop, Some(account)) => account.finish(),
            (Step::Lost, Some(account)) => account.note_lost_device(),
            (Step::Load { .. }, _) => self.time_step(Level::Load, origin, edge, step),
            _ => self.time_step(Level::Step, origin, edge, step),
        }
    }
}
