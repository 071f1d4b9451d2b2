//! The copies and stores of a plan.

use super::{Slot, Word};
use crate::section::Section;
use crate::{HostAddr, Offset, Span};

/// A copy between the host and a buffer. Both sections have the same number of bytes, above zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The bytes on the host.
    pub host: Section<HostAddr>,
    /// The buffer.
    pub slot: Slot,
    /// The bytes in the buffer.
    pub device: Section<Offset>,
}

/// Which way a [`Transfer`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From the host to the device.
    ToDevice,
    /// From the device to the host.
    ToHost,
}

/// A pointer to store in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerStore {
    /// The buffer.
    pub slot: Slot,
    /// The bytes of the pointer.
    pub at: Span<Offset>,
    /// The value to store.
    pub value: Word,
}

/// A value for one of the host's pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostStore {
    /// The pointer's address.
    pub at: HostAddr,
    /// The value to store.
    pub value: Word,
}

/// Which way a variable's bytes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Neither way.
    NoCopy,
    /// To the device, before the kernel.
    In,
    /// To the host, after the kernel.
    Out,
    /// Both ways.
    InOut,
}

impl Direction {
    /// Whether the bytes go to the device.
    #[inline]
    pub fn is_in(self) -> bool {
        matches!(self, Self::In | Self::InOut)
    }

    /// Whether the bytes come back.
    #[inline]
    pub fn is_out(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }

    #[inline]
    pub(crate) fn ways(self) -> impl Iterator<Item = Way> {
        self.is_in()
            .then_some(Way::ToDevice)
            .into_iter()
            .chain(self.is_out().then_some(Way::ToHost))
    }
}
