//! How a plan refers to device memory whose address is not known until the plan runs.

use super::{AssociationId, Layout};
use crate::{Address, DeviceAddr, Span};

/// A plan's name for a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(crate) u32);

impl Slot {
    /// The position in [`Plan::slots`](super::Plan::slots).
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The buffer behind a [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotUse {
    /// Where the buffer comes from, and how long it lives.
    pub buffer: SlotBuffer,
    /// The position of the first item that needs it.
    pub item: usize,
}

/// Where a slot's buffer comes from, and how long it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotBuffer {
    /// An earlier plan made the buffer for this association.
    Kept(AssociationId),
    /// The executor makes the buffer, and keeps it until the table gives up this association.
    Keep(AssociationId, Backing),
    /// The executor makes the buffer, and releases it when the plan ends.
    Temporary(Backing),
}

/// The memory of a new buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Newly allocated memory.
    Fresh(Layout),
    /// Memory that the runtime does not own, such as a global of an image.
    Foreign(Span<DeviceAddr>),
    /// No memory. The slot has no buffer, and no step uses it.
    Nothing,
}

/// A machine word whose value may depend on where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// A value that is known already.
    Literal(u64),
    /// The device address of a buffer, plus a distance that may lead outside it.
    Address(Slot, i64),
    /// The address of the word with this index in a call's [array](super::Passing::InArray). Only
    /// the sink knows that, so it resolves to the word's offset in the array.
    Element(u32),
}

impl Word {
    /// The value, given the address of each slot's buffer.
    #[inline]
    pub fn resolve(self, addresses: &[DeviceAddr]) -> u64 {
        match self {
            Self::Literal(bits) => bits,
            Self::Address(slot, offset) => addresses[slot.index()].wrapping_offset(offset).get(),
            Self::Element(index) => u64::from(index) * 8,
        }
    }
}
