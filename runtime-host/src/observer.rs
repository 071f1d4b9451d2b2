//! The one way to watch what the executor does. With no observer, it reads no clock.

use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use offsim_domain::plan::Plan;
use offsim_domain::wire::SinkTimes;

use crate::{Edge, Error, Step};

/// Is told of each plan that was carried out, or that failed on the way.
pub trait Observer: Send + Sync {
    /// It is called on the thread that finished the plan, with no lock held.
    fn observe(&self, record: &Record<'_>);

    /// Whether it wants to be told of a plan that is made now.
    fn is_watching(&self) -> bool {
        true
    }

    /// Whether it wants to be told of each [`Step`] that begins now. A plan's copies are then made
    /// one at a time.
    fn wants_steps(&self) -> bool {
        false
    }

    /// It is called on the thread that takes the step. The association table is not locked.
    fn step(&self, device: u32, edge: Edge, step: &Step<'_>) {
        let _ = (device, edge, step);
    }
}

/// Two observers as one.
pub(crate) struct Both(pub(crate) [Arc<dyn Observer>; 2]);

impl Observer for Both {
    fn observe(&self, record: &Record<'_>) {
        self.0.iter().filter(|it| it.is_watching()).for_each(|it| it.observe(record));
    }

    fn is_watching(&self) -> bool {
        self.0.iter().any(|it| it.is_watching())
    }

    fn wants_steps(&self) -> bool {
        self.0.iter().any(|it| it.wants_steps())
    }

    fn step(&self, device: u32, edge: Edge, step: &Step<'_>) {
        self.0.iter().filter(|it| it.wants_steps()).for_each(|it| it.step(device, edge, step));
    }
}

/// Where in the user's source an operation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// The file.
    pub file: &'static str,
    /// The line.
    pub line: u32,
}

impl From<&Location<'static>> for Site {
    #[inline]
    fn from(place: &Location<'static>) -> Self {
        Self { file: place.file(), line: place.line() }
    }
}

/// One plan, and what became of it.
#[derive(Debug)]
pub struct Record<'a> {
    /// The device's number.
    pub(crate) device: u32,
    /// Where it comes from, if the front end says.
    pub(crate) site: Option<Site>,
    /// Its steps.
    pub(crate) plan: &'a Plan,
    /// The host's time in each of [`Phase::ALL`].
    pub(crate) host: [Duration; Phase::ALL.len()],
    /// The sink's times, which are a part of [`Phase::Call`].
    pub(crate) sink: SinkTimes,
    /// Why it failed, if it did.
    pub(crate) error: Option<&'a Error>,
}

/// A part of the host's work on a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Planning, and waiting for mappings in flight.
    Plan,
    /// Making buffers.
    Allocate,
    /// Writing the request.
    Marshal,
    /// Waiting behind earlier offloads on a stream.
    Queue,
    /// Copying to the device.
    Send,
    /// From the request to the reply.
    Call,
    /// Copying to the host.
    Receive,
    /// Releasing buffers.
    Release,
}

impl Phase {
    /// In the order in which they happen.
    pub(crate) const ALL: [Self; 8] = [
        Self::Plan,
        Self::Allocate,
        Self::Marshal,
        Self::Queue,
        Self::Send,
        Self::Call,
        Self::Receive,
        Self::Release,
    ];
}

/// The times of one plan.
#[derive(Default)]
pub(crate) struct Timers {
    /// When the current phase began, if anybody is watching.
    since: Option<Instant>,
    pub(crate) host: [Duration; Phase::ALL.len()],
    pub(crate) sink: SinkTimes,
}

impl Timers {
    #[inline]
    pub(crate) fn start(&mut self, is_wanted: bool) {
        if is_wanted {
            *self = Self { since: Some(Instant::now()), ..Self::default() };
        } else {
            self.since = None;
        }
    }

    #[inline]
    pub(crate) fn are_running(&self) -> bool {
        self.since.is_some()
    }

    /// Ends `phase`, and begins the next.
    #[inline]
    pub(crate) fn lap(&mut self, phase: Phase) {
        if let Some(since) = &mut self.since {
            let start = std::mem::replace(since, Instant::now());
            self.host[phase as usize] = *since - start;
        }
    }
}
