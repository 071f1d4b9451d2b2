//! The operations on a [`Span`] that can fail. They stand apart because their errors hold spans.

use crate::{Address, ByteLen, HostAddr, MapError, Span};

impl<A: Address> Span<A> {
    /// The `len` bytes at `start`, or an error if they run past the end of the address space.
    #[inline]
    pub fn new(start: A, len: ByteLen) -> Result<Self, MapError> {
        match i64::try_from(len.get()).ok().and_then(|len| start.checked_offset(len)) {
            Some(_) => Ok(Self::from_parts(start, len)),
            None => Err(MapError::Overflow { start: start.get(), len }),
        }
    }

    /// The smallest span that contains both.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Result<Self, MapError> {
        let start = self.start().min(other.start());
        Self::new(start, ByteLen::new(self.end().max(other.end()).get() - start.get()))
    }
}

impl Span<HostAddr> {
    /// Refuses a span that starts in the first page. Such a span comes from indexing a null
    /// pointer.
    #[inline]
    pub fn check_not_null(self) -> Result<Self, MapError> {
        let is_null = self.start().get() < 4096 && !self.is_empty();
        if is_null { Err(MapError::NullPointer(self)) } else { Ok(self) }
    }
}
