//! An offload apart from its variables, and the state that is kept while it is planned.

use std::sync::Arc;

use super::{Modifiers, Names, Operand, PointerArray, Sides};
use crate::plan::{Cell, Var};
use crate::table::{Caller, Place, Planning};
use crate::{ByteLen, HostAddr, HostMemory, MapError, Span};

/// Whose rules decide when bytes move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rules {
    /// Bytes move whenever a clause says so.
    #[default]
    Intel,
    /// Bytes move with a variable's first and last reference, and in an update. An update of what
    /// is not on the device does nothing.
    OpenMp,
}

/// What the sink does in an offload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// The sink runs the entry with this name.
    Kernel(&'a [u8]),
    /// The sink computes nothing (`#pragma offload_transfer`). This entry, which only lists the
    /// sink's variables, runs if any of them changes or is read. With no entry, the sink's pointers
    /// stay as they are.
    Transfer(Option<&'a [u8]>),
}

/// One `#pragma offload`, apart from its variables.
#[derive(Clone, Copy, Debug)]
pub struct Offload<'a> {
    /// What the sink does.
    pub body: Body<'a>,
    /// When bytes move.
    pub rules: Rules,
    /// The call of the host function that contains the offload.
    pub caller: Caller,
    /// The host's functions.
    pub functions: &'a Arc<Names>,
    /// Whether the host goes on, and may change its variables, before the plan is carried out.
    pub is_queued: bool,
}

/// The largest value that travels in a message. A larger one is copied straight to a device buffer,
/// which saves copying it into and out of the message.
pub(super) const LARGEST_MARSHALLED: ByteLen = ByteLen::new(64 << 10);

/// What is left to do once a plan of [`offload`](super::offload) has succeeded: the clauses, each with its
/// variable's position, whose memory the kernel allocates.
#[derive(Clone, Debug, Default)]
pub struct SinkAllocations(pub(super) Vec<(usize, Sides<Operand>, Modifiers)>);

impl SinkAllocations {
    /// Whether there is nothing to [adopt](Self::adopt).
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The state of one offload's planning.
pub(super) struct Planner<'a, 'p, M> {
    pub(super) planning: &'a mut Planning<'p>,
    pub(super) memory: &'a M,
    pub(super) offload: &'a Offload<'a>,
    pub(super) frame: Option<Place>,
    /// Each `targetptr` that this plan allocates for, with the address of the host's pointer.
    pub(super) new_targets: Vec<(HostAddr, Place)>,
    /// The arrays of pointers that are yet to be expanded.
    pub(super) arrays: Vec<(Cell, Box<PointerArray>)>,
    /// Whether even a transfer must run its entry.
    pub(super) needs_sink: bool,
    pub(super) sink_allocations: SinkAllocations,
}

impl<'a, 'p, M: HostMemory> Planner<'a, 'p, M> {
    #[inline]
    pub(super) fn new(
        planning: &'a mut Planning<'p>,
        memory: &'a M,
        offload: &'a Offload<'a>,
    ) -> Self {
        let (frame, new_targets, arrays, needs_sink, sink_allocations) = Default::default();
        Self { planning, memory, offload, frame, new_targets, arrays, needs_sink, sink_allocations }
    }

    #[inline]
    pub(super) fn add_step(&mut self, cell: Cell, var: Var) {
        self.planning.plan.cells.push(cell);
        self.planning.plan.vars.push(var);
    }

    /// Adds a step that only the sink can take, so that even a transfer must run its entry.
    #[inline]
    pub(super) fn add_required_step(&mut self, cell: Cell, var: Var) -> Result<(), MapError> {
        if self.offload.body == Body::Transfer(None) {
            return Err(MapError::NoEntry);
        }
        self.needs_sink = true;
        self.add_step(cell, var);
        Ok(())
    }

    pub(super) fn read_pointer(&self, at: HostAddr) -> Result<HostAddr, MapError> {
        Ok(self.memory.read_pointer(pointer_at(at)?.start()))
    }
}

/// The bytes of the pointer variable at `at`.
#[inline]
pub(super) fn pointer_at(at: HostAddr) -> Result<Span<HostAddr>, MapError> {
    Span::new(at, ByteLen::POINTER)?.check_not_null()
}
