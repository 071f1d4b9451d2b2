//! The description of one variable, as a compiler gives it.

use super::{Direction, Kinds, Pattern, PointerArray};
use crate::{ByteLen, HostAddr, Span};

/// One variable of an offload. The sink's entry lists its own variable in the same position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VarDesc {
    /// What the sink's entry must list.
    pub kinds: Kinds,
    /// For the member of a struct, its offset. The sink's variable points at that struct.
    pub member: Option<i64>,
    /// What is to be done with it.
    pub clause: Clause,
}

/// What is to be done with a variable. Every kind comes down to one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one, and none is stored")]
pub enum Clause {
    /// Nothing: the sink's variable keeps its value.
    Idle,
    /// Move bytes, and allocate or free the memory for them.
    Data(Sides<Operand>, Modifiers),
    /// Move the function pointer at an address, by its function's name.
    Function(Sides<HostAddr>),
    /// Send a dope vector, apart from its first word. That is its base, which each side keeps.
    DopeVector(Sides<Span<HostAddr>>),
    /// Do the same for each of an array of pointers.
    Pointers(Box<PointerArray>),
    /// Give the sink's pointer the copy of this block of the caller's locals. It starts as zeros,
    /// and lasts until the caller is known to have returned.
    Frame(Span<HostAddr>),
    /// `use_device_ptr`: going in, the host's pointer at this address gets its device address.
    /// Going out, it gets its own value back.
    UseDevicePointer(HostAddr, Direction),
}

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
    /// These.
    Pattern(Pattern),
    /// A C string, with its terminator.
    Text,
    /// In an `into`, the first so many as the source has.
    AsSource,
}

/// A member of a struct that moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// Its distance from the struct's start.
    pub offset: i64,
    /// Its size.
    pub len: ByteLen,
}

/// How a variable's bytes are kept on the device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// Where they are.
    pub home: Home,
    /// Take a reference first, and allocate if there is no memory yet.
    pub alloc_if: bool,
    /// What to do afterwards.
    pub release: Release,
    /// Move them whatever OpenMP's reference count is.
    pub always_copy: bool,
    /// Whether there may be no bytes at all, as in a Fortran array. Then there is no memory.
    pub may_be_empty: bool,
    /// The alignment of new memory, or 0 for the default.
    pub align: u64,
    /// The part of the array to allocate. By default it reaches from the array's first element to
    /// the far end of what is named, so that indices are the same on both sides.
    pub alloc: Option<Pattern>,
    /// For a struct that is not contiguous, the only parts that move.
    pub intervals: Option<Vec<Interval>>,
}

impl Modifiers {
    /// Whether a variable with these modifiers is only mentioned. Its pointers may be invalid.
    #[inline]
    pub fn leave_idle(&self, direction: Direction) -> bool {
        direction == Direction::NoCopy && !self.counts()
    }

    /// Whether a reference is taken or dropped.
    #[inline]
    pub(super) fn counts(&self) -> bool {
        self.alloc_if || self.release != Release::Keep
    }
}

/// What becomes of a variable's memory after the offload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Release {
    /// It stays.
    #[default]
    Keep,
    /// `free_if(1)`: it loses a reference, and goes with the last.
    Free,
    /// It loses all its references.
    Delete,
}

/// Where a variable's bytes are on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Home {
    /// A variable's are in the sink's variable. A pointer's are in memory that is found by the
    /// host's address.
    #[default]
    Ordinary,
    /// In the static of the same name. If the sink has none, as for [`Ordinary`](Self::Ordinary).
    Static,
    /// In the [frame](Clause::Frame), at the place that the variable has in the host's.
    Frame,
    /// `targetptr`: in memory that has no host copy. The host's pointer holds its device address.
    Target,
    /// As for [`Target`](Self::Target), but the kernel allocates and frees the memory.
    Preallocated,
    /// `pin`: nowhere. The host's memory is only announced for later transfers.
    Pinned,
    /// `is_device_ptr`: the pointer holds a device address already, and moves by value.
    DevicePointer,
}
