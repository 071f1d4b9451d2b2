//! The variables that a clause names, and the side that each is on.

use super::{Direction, Pattern};
use crate::HostAddr;

/// Which variable is on which side, and which way the bytes move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sides<T> {
    /// One variable has a copy on each side.
    Same(T, Direction),
    /// `in(host : into(device))`.
    In {
        /// The source.
        host: T,
        /// The destination.
        device: T,
    },
    /// `out(device : into(host))`.
    Out {
        /// The source.
        device: T,
        /// The destination.
        host: T,
    },
}

impl<T> Sides<T> {
    /// The host's variable, the device's, and the direction.
    #[inline]
    pub fn split(&self) -> (&T, &T, Direction) {
        match self {
            Self::Same(both, direction) => (both, both, *direction),
            Self::In { host, device } => (host, device, Direction::In),
            Self::Out { device, host } => (host, device, Direction::Out),
        }
    }

    /// Whether the device's variable is the one in the `into`.
    #[inline]
    pub(super) fn device_is_into(&self) -> bool {
        matches!(self, Self::In { .. })
    }

    /// The sides of a descriptor, which goes to the device whichever way its elements move.
    #[must_use]
    pub fn for_descriptor(self) -> Self {
        match self {
            Self::Same(device, _) | Self::Out { device, .. } => Self::Same(device, Direction::In),
            Self::In { .. } => self,
        }
    }

    /// The same sides, with each variable converted.
    #[inline]
    pub fn try_map<U, E>(self, mut to: impl FnMut(T) -> Result<U, E>) -> Result<Sides<U>, E> {
        Ok(match self {
            Self::Same(both, direction) => Sides::Same(to(both)?, direction),
            Self::In { host, device } => Sides::In { host: to(host)?, device: to(device)? },
            Self::Out { device, host } => Sides::Out { device: to(device)?, host: to(host)? },
        })
    }
}

/// Some bytes, as the host's program names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Bytes of the variable at this address.
    Variable(HostAddr, Extent),
    /// Bytes behind the pointer at this address. A dope vector's base is such a pointer.
    Pointer(HostAddr, Extent),
}

/// Which bytes of an [`Operand`] are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The bytes of this pattern.
    Pattern(Pattern),
    /// A C string, with its terminator.
    Text,
    /// In an `into`, as many bytes from the start as the source has.
    AsSource,
}
