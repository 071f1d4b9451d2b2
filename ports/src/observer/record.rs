//! What became of one plan.

use std::time::Duration;

use offsim_domain::MapError;
use offsim_domain::plan::Plan;
use offsim_domain::wire::SinkTimes;

/// One plan, with its times and its outcome.
#[derive(Debug)]
pub struct Record<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// The host's time in each of [`Phase::ALL`].
    pub host: [Duration; Phase::ALL.len()],
    /// The device's times, which are a part of [`Phase::Call`].
    pub sink: SinkTimes,
    /// Why the plan failed, if it did.
    pub error: Option<&'a dyn std::error::Error>,
    /// The details of that error, if the planner refused one of the user's items.
    pub refusal: Option<Refusal>,
}

/// A planner's reason for refusing an item. Nothing has moved.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// The position of the item in the planner's input.
    pub item: usize,
    /// What is wrong with the item.
    pub cause: MapError,
}

/// A part of the host's work on a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Planning, and waiting for mappings that another thread is still filling or emptying.
    Plan,
    /// Making buffers.
    Allocate,
    /// Writing the request.
    Marshal,
    /// Waiting behind earlier offloads on a stream.
    Queue,
    /// Copying to the device.
    Send,
    /// Waiting from the request to the reply.
    Call,
    /// Copying to the host.
    Receive,
    /// Releasing buffers.
    Release,
}

impl Phase {
    /// Every phase, each at the position of its discriminant.
    pub const ALL: [Self; 8] = [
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
