//! Telling a device's observers what happens.

use std::fmt;
use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::order::Clock;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Record, Step};

/// A list of observers, in the order in which they hear of a beginning.
#[derive(Clone, Default)]
pub struct Observers(Vec<Arc<dyn Observer>>);

impl Observers {
    /// Adds `observer`, if there is one. The last observer is the nearest to the work at both of
    /// its edges, so one that measures time belongs there.
    #[must_use]
    pub fn with(mut self, observer: Option<Arc<impl Observer + 'static>>) -> Self {
        self.0.extend(observer.map(|observer| observer as Arc<dyn Observer>));
        self
    }

    /// Adds `others` after these.
    pub(crate) fn followed_by(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    /// What any of the observers wants to hear of now.
    #[inline]
    pub(crate) fn interest(&self) -> Interest {
        self.0.iter().fold(Interest::empty(), |all, observer| all | observer.interest())
    }

    pub(crate) fn queued(&self, operation: &Arc<Operation>, stream: &mut Clock) {
        self.0.iter().for_each(|observer| observer.queued(operation, stream));
    }

    pub(crate) fn waited(&self, clock: &Clock) {
        self.0.iter().for_each(|observer| observer.waited(clock));
    }

    /// Calls `tell` for each observer that has any of the `wanted` interests.
    #[cold]
    fn each(&self, wanted: Interest, edge: Edge, tell: &dyn Fn(&dyn Observer)) {
        let interested = self.0.iter().filter(|observer| observer.interest().intersects(wanted));
        match edge {
            Edge::Begin => interested.for_each(|observer| tell(&**observer)),
            Edge::End => interested.rev().for_each(|observer| tell(&**observer)),
        }
    }
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observers").field("count", &self.0.len()).finish()
    }
}

/// Tells the observers of the work on one operation.
///
/// It holds the interest that they had when the work began, so an observer that has seen a step
/// begin also sees it end, if it succeeds. Without interest, each method is one test of a flag.
#[derive(Clone, Copy)]
pub(crate) struct Notifier<'a> {
    observers: &'a Observers,
    interest: Interest,
    origin: Origin<'a>,
}

impl<'a> Notifier<'a> {
    #[inline]
    pub(crate) fn new(observers: &'a Observers, origin: Origin<'a>) -> Self {
        Self { observers, interest: observers.interest(), origin }
    }

    /// A notifier that tells nobody, for the runtime's own look-ups.
    #[inline]
    pub(crate) fn silent(observers: &'a Observers, device: u32) -> Self {
        Self { observers, interest: Interest::empty(), origin: Origin { device, operation: None } }
    }

    #[inline]
    pub(crate) fn wants(&self, interest: Interest) -> bool {
        self.interest.intersects(interest)
    }

    pub(crate) fn device(&self) -> u32 {
        self.origin.device
    }

    /// Runs `work` between the two edges of the operation.
    #[inline]
    pub(crate) fn around_operation<T>(&self, work: impl FnOnce() -> T) -> T {
        let tell = |edge| {
            if let Origin { device, operation: Some(operation) } = self.origin {
                self.observers
                    .each(Interest::all(), edge, &|it| it.operation(device, edge, operation));
            }
        };
        tell(Edge::Begin);
        let outcome = work();
        tell(Edge::End);
        outcome
    }

    /// Tells of one edge of a step. `step` is called only if an observer wants steps.
    #[inline]
    pub(crate) fn step<'s>(&self, edge: Edge, step: impl FnOnce() -> Step<'s>) {
        if self.wants(Interest::STEPS) {
            let step = step();
            self.observers.each(Interest::STEPS, edge, &|it| it.step(self.origin, edge, &step));
        }
    }

    /// Runs `work` between the two edges of a step. If the work fails, the step has no end.
    #[inline]
    pub(crate) fn around_step<'s, T, E>(
        &self,
        step: impl Fn() -> Step<'s>,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.step(Edge::Begin, &step);
        work().inspect(|_| self.step(Edge::End, &step))
    }

    pub(crate) fn plan(&self, record: &Record<'_>) {
        let failures = record.error.map_or(Interest::empty(), |_| Interest::FAILURES);
        self.observers
            .each(Interest::PLANS | failures, Edge::End, &|it| it.plan(self.origin, record));
    }
}
