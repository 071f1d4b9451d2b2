//! The port through which the checker, the profiler and tools watch the runtime.
//!
//! This module is internal to offsim, and any release may change it.
//!
//! An [`Observer`] hears of work at three levels. An [`Operation`] is what the program asked for:
//! a directive or an offload. The runtime turns it into one or two plans, and gives a [`Record`]
//! of each. A plan is carried out as [`Step`]s: allocations, copies, a call and releases.

mod record;
mod step;

use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::order::Clock;

pub use self::record::{Phase, Record, Refusal};
pub use self::step::{ImageId, Step};

/// Watches what the runtime does to its devices.
///
/// Each method is called on the thread that does the work, and the association table is not
/// locked meanwhile. With several observers, the first one hears of a beginning first and of an
/// end last.
pub trait Observer: Send + Sync {
    /// What the observer wants to hear of now. It is asked before each operation, so it must be
    /// cheap. While no observer is interested, the runtime reads no clock and describes nothing.
    fn interest(&self) -> Interest;

    /// The calling thread begins or ends its work on `operation`. The end comes after a failure
    /// too. A queued offload has a second pair of edges, on the thread of its stream.
    fn operation(&self, device: u32, edge: Edge, operation: &Arc<Operation>) {
        let _ = (device, edge, operation);
    }

    /// A step begins or ends. This needs [`Interest::STEPS`].
    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let _ = (origin, edge, step);
    }

    /// A plan is over: it was carried out, refused, or failed. This needs [`Interest::PLANS`], or for the
    /// last two [`Interest::FAILURES`].
    fn plan(&self, origin: Origin<'_>, record: &Record<'_>) {
        let _ = (origin, record);
    }

    /// The calling thread puts `operation` on a stream. `stream` has what comes before the stream's
    /// next work, and an observer that keeps an order adds the operation to it.
    fn queued(&self, operation: &Arc<Operation>, stream: &mut Clock) {
        let _ = (operation, stream);
    }

    /// The calling thread has learnt that the work in `clock`, which was queued, is over.
    fn waited(&self, clock: &Clock) {
        let _ = clock;
    }
}

bitflags::bitflags! {
    /// What an [`Observer`] wants to hear of. With any of these it also hears of operations.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Interest: u8 {
        /// Each [`Step`]. The runtime then waits for each copy before it starts the next.
        const STEPS = 1;
        /// A [`Record`] of each plan, for which the runtime reads the clock.
        const PLANS = 1 << 1;
        /// An [`Inspector`](crate::Inspector) for each device that starts, if the backend has one.
        const INSPECTION = 1 << 2;
        /// A [`Record`] of each plan that fails, whose times mean nothing.
        const FAILURES = 1 << 3;
    }
}

/// Which end of an operation or of a step the runtime is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// The work is about to begin.
    Begin,
    /// The work is over.
    End,
}

/// What a step or a plan belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// The device's number.
    pub device: u32,
    /// The operation that it is a part of. The work of most routines belongs to none, and neither
    /// does the runtime's own, such as loading an image.
    pub operation: Option<&'a Arc<Operation>>,
}
