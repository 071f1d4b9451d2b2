//! The size and the alignment of a new buffer.

use crate::{Address, ByteLen, HostAddr, MapError, Span};

/// The size of an allocation, and what its address must be modulo its alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    len: ByteLen,
    align: u32,
    phase: u32,
    spare_bits: u8,
    zeroed: bool,
}

impl Layout {
    /// Every copy has the same offset in a cache line as its original, which is all that vector
    /// code assumes.
    const MIN_ALIGN: u64 = 64;
    /// The largest alignment of a type that is kept on the device.
    const MAX_ALIGN: u64 = 2 << 20;
    /// The largest alignment that is kept for a struct of which only some members are mapped.
    const MAX_STRUCT_ALIGN: u64 = Self::PAGE;
    const PAGE: u64 = 4096;

    /// `len` bytes at the start of a cache line.
    #[inline]
    pub fn new(len: ByteLen) -> Self {
        Self { len, align: Self::MIN_ALIGN as u32, phase: 0, spare_bits: 0, zeroed: false }
    }

    /// `len` bytes at a multiple of `align`, which is a power of two.
    #[inline]
    pub fn aligned(len: ByteLen, align: u64) -> Self {
        Self {
            align: lowest_bit(align, Self::MAX_ALIGN).max(Self::MIN_ALIGN) as u32,
            ..Self::new(len)
        }
    }

    /// A layout for a copy of `host`, aligned as the original is.
    ///
    /// The runtime is not told the object's type, but the type's alignment must divide both the
    /// object's address and its size.
    #[inline]
    pub fn mirroring(host: Span<HostAddr>) -> Self {
        let type_align = lowest_bit(host.start().get() | host.len().get(), Self::MAX_ALIGN);
        Self::congruent(host, type_align)
    }

    /// A layout for a copy of `members`, placed so that their struct at `base` stays aligned.
    #[inline]
    pub fn mirroring_members(members: Span<HostAddr>, base: HostAddr) -> Self {
        let struct_align = lowest_bit(base.get(), Self::MAX_STRUCT_ALIGN);
        Self::congruent(members, struct_align.max(Self::mirroring(members).align()))
    }

    /// A layout for a copy of `host` under Intel's `align`, where 0 asks for the default.
    ///
    /// If the original has that alignment, the copy gets the same offset in its page, which suits
    /// DMA.
    pub(crate) fn requested(host: Span<HostAddr>, align: u64) -> Result<Self, MapError> {
        if align == 0 {
            Ok(Self::aligned(host.len(), Self::mirroring(host).align().min(Self::PAGE)))
        } else if !align.is_power_of_two() || align > Self::MAX_ALIGN {
            Err(MapError::Alignment(align))
        } else if host.start().get().is_multiple_of(align) {
            Ok(Self::congruent(host, align.max(Self::PAGE)))
        } else {
            Ok(Self::aligned(host.len(), align))
        }
    }

    /// Notes that the bytes belong to an object at `base`. A kernel cannot rely on more alignment
    /// than that address and the bytes' type have, which lowers
    /// [`needed_align`](Self::needed_align).
    #[inline]
    #[must_use]
    pub fn within_object_at(self, base: HostAddr) -> Self {
        let relied_on = if self.align() > Self::MIN_ALIGN {
            self.align()
        } else {
            lowest_bit(base.get(), Self::MIN_ALIGN)
        };
        Self { spare_bits: (self.align() / relied_on).trailing_zeros() as u8, ..self }
    }

    /// The part of [`align`](Self::align) without which a kernel may fail. The rest is for speed.
    pub fn needed_align(self) -> u64 {
        self.align() >> self.spare_bits
    }

    #[inline]
    fn congruent(host: Span<HostAddr>, align: u64) -> Self {
        let align = align.max(Self::MIN_ALIGN);
        let phase = host.start().get() & (align - 1);
        Self { align: align as u32, phase: phase as u32, ..Self::new(host.len()) }
    }

    /// The same layout, filled with zeros or not.
    #[inline]
    #[must_use]
    pub fn with_zeroed(self, zeroed: bool) -> Self {
        Self { zeroed, ..self }
    }

    /// The size.
    #[inline]
    pub fn size(self) -> ByteLen {
        self.len
    }

    /// The alignment, which is a power of two and at least 64.
    #[inline]
    pub fn align(self) -> u64 {
        self.align.into()
    }

    /// The remainder that the first byte's address must leave when it is divided by
    /// [`align`](Self::align).
    #[inline]
    pub fn phase(self) -> u64 {
        self.phase.into()
    }

    /// Whether the memory must start as zeros. If not, it may hold anything.
    #[inline]
    pub fn is_zeroed(self) -> bool {
        self.zeroed
    }
}

#[inline]
fn lowest_bit(value: u64, limit: u64) -> u64 {
    1 << (value | limit).trailing_zeros()
}
