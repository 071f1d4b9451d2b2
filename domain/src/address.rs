//! Addresses, lengths and ranges. Each address space has its own type, so they cannot be mixed up.

use std::fmt;

/// A position in some address space.
///
/// Addresses have no `+` or `-`, so that each caller states what should happen on overflow.
pub trait Address: Copy + Ord + fmt::Display {
    /// The address with this numeric value.
    fn new(value: u64) -> Self;

    /// The numeric value.
    fn get(self) -> u64;

    /// The address `bytes` further on, or `None` if that overflows.
    #[inline]
    fn checked_offset(self, bytes: i64) -> Option<Self> {
        self.get().checked_add_signed(bytes).map(Self::new)
    }

    /// The address `bytes` further on, wrapping as C's pointers do in practice.
    #[inline]
    #[must_use]
    fn wrapping_offset(self, bytes: i64) -> Self {
        Self::new(self.get().wrapping_add_signed(bytes))
    }

    /// The signed distance from `origin` to this address.
    #[inline]
    fn offset_from(self, origin: Self) -> i64 {
        self.get().wrapping_sub(origin.get()).cast_signed()
    }
}

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u64);

        impl Address for $name {
            #[inline]
            fn new(value: u64) -> Self {
                Self(value)
            }

            #[inline]
            fn get(self) -> u64 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    };
}

address! {
    /// An address in the host process.
    HostAddr
}
address! {
    /// An address in a device's process. The host never dereferences it.
    DeviceAddr
}
address! {
    /// A position in a buffer, counted from its first byte.
    Offset
}

impl HostAddr {
    pub(crate) const fn at(value: u64) -> Self {
        Self(value)
    }

    /// The address of `pointer`, whose provenance is exposed so that [`as_ptr`](Self::as_ptr)
    /// can recover it.
    #[inline]
    pub fn of<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.cast::<u8>().expose_provenance() as u64)
    }

    /// The address as a pointer.
    #[inline]
    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteLen(u64);

impl ByteLen {
    /// No bytes.
    pub const ZERO: Self = Self(0);
    /// The size of a pointer, on the host and on the device.
    pub const POINTER: Self = Self(8);

    /// This many bytes.
    #[inline]
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// The size of `value`.
    #[inline]
    pub const fn of<T: ?Sized>(value: &T) -> Self {
        Self(size_of_val(value) as u64)
    }

    /// The number of bytes.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The number of bytes, as the length of a slice.
    #[inline]
    pub const fn as_usize(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for ByteLen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} byte{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}

/// A range of bytes, which may be empty. Its end does not overflow, and its length fits an `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<A> {
    start: A,
    len: ByteLen,
}

impl<A: Address> Span<A> {
    /// The `len` bytes at `start`, which the caller has checked to lie in the address space.
    #[inline]
    pub(crate) fn from_parts(start: A, len: ByteLen) -> Self {
        Self { start, len }
    }

    /// The empty span at `start`.
    #[inline]
    pub fn empty(start: A) -> Self {
        Self { start, len: ByteLen::ZERO }
    }

    /// The bytes from `start` up to `end`, which are both known to lie in some valid span.
    #[inline]
    pub(crate) fn between(start: A, end: A) -> Self {
        Self { start, len: ByteLen(end.get().saturating_sub(start.get())) }
    }

    /// The first address.
    #[inline]
    pub fn start(self) -> A {
        self.start
    }

    /// The address just past the last byte.
    #[inline]
    pub fn end(self) -> A {
        A::new(self.start.get() + self.len.get())
    }

    /// The length.
    #[inline]
    pub fn len(self) -> ByteLen {
        self.len
    }

    /// Whether the length is zero.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == ByteLen::ZERO
    }

    /// Whether all of `other` lies in this span.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    /// The bytes that lie in both spans.
    #[inline]
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        Self::between(self.start.max(other.start), self.end().min(other.end()))
    }
}

impl Span<HostAddr> {
    /// The bytes of `*value`, to be read.
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> Self {
        Self { start: HostAddr::of(value), len: ByteLen::of(value) }
    }

    /// The bytes of `*value`, to be read or written.
    #[inline]
    pub fn of_mut<T: ?Sized>(value: &mut T) -> Self {
        let len = ByteLen::of(value);
        Self { start: HostAddr::of(std::ptr::from_mut(value)), len }
    }
}

impl<A: Address> fmt::Display for Span<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.len, self.start)
    }
}
