//! A clause's modifiers, such as `alloc_if`, `free_if`, `align` and `targetptr`.

use super::{Direction, Pattern};
use crate::ByteLen;

/// A member of a struct that moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The member's distance from the struct's start.
    pub offset: i64,
    /// The member's size.
    pub len: ByteLen,
}

/// How a variable's bytes are kept on the device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// Where the bytes are.
    pub home: Home,
    /// Take a reference first, and allocate if there is no memory yet.
    pub alloc_if: bool,
    /// Whether to drop references afterwards.
    pub release: Release,
    /// Move the bytes regardless of OpenMP's reference count.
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
    /// Whether a variable with these modifiers is neither copied, allocated nor freed. The pointers
    /// of such a variable may be invalid, so they must not be followed.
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
    /// The memory is kept.
    #[default]
    Keep,
    /// `free_if(1)`: the memory loses a reference, and is freed if that was the last.
    Free,
    /// The memory loses all of its references, and is freed.
    Delete,
}

/// Where a variable's bytes are on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Home {
    /// A variable's bytes are in the sink's own variable. The bytes behind a pointer are in an
    /// association, which is looked up by the host's address.
    #[default]
    Ordinary,
    /// In the static of the same name. If the sink has none, they are [`Ordinary`](Self::Ordinary).
    Static,
    /// In the [frame](super::Clause::Frame), at the place that the variable has in the host's.
    Frame,
    /// `targetptr`: in memory that has no host copy. The host's pointer holds its device address.
    Target,
    /// `preallocated`: in memory that has no host copy, and that the kernel allocates and frees.
    Preallocated,
    /// `pin`: nowhere. The host's memory is only announced for later transfers.
    Pinned,
    /// `is_device_ptr`: the pointer holds a device address already, and moves by value.
    DevicePointer,
}
