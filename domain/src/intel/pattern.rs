//! The bytes that a clause selects from an array: `p : length(n)` or `a[start:length:stride]`.

use crate::section::{Dim, Section, Shape};
use crate::{Address, ByteLen, HostAddr, MapError};

/// One dimension of a section in C/C++ Extensions for Array Notation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CeanDim {
    /// The bytes from one index of the array to the next. In the last dimension it is the size
    /// of an element.
    pub size: u64,
    /// The section's first index, counted from the array's first.
    pub start: i64,
    /// The number of indices.
    pub length: u64,
    /// The step between them. It may be negative.
    pub stride: i64,
}

impl CeanDim {
    /// The indices from `first` to `last`, both included, of an array whose first is `lowest`.
    ///
    /// An empty range ends one step before it starts. A range that ends earlier still is an error.
    pub fn between(
        size: i64,
        lowest: i64,
        [first, last]: [i64; 2],
        stride: i64,
    ) -> Result<Self, MapError> {
        if stride == 0 {
            return Err(MapError::ZeroStride);
        }
        let travel = (i128::from(last) - i128::from(first)) * i128::from(stride.signum());
        let length = travel.div_euclid(stride.unsigned_abs().into()) + 1;
        let length = i64::try_from(length).map_err(|_| MapError::SectionOverflow)?;
        let start = first.checked_sub(lowest).ok_or(MapError::SectionOverflow)?;
        Ok(Self { size: unsigned(size)?, start, length: unsigned(length)?, stride })
    }
}

pub(super) fn unsigned(length: i64) -> Result<u64, MapError> {
    u64::try_from(length).map_err(|_| MapError::NegativeLength(length))
}

/// A section that is not yet applied to an array. Its positions count from the array's first
/// element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    start: i64,
    shape: Shape,
}

impl Pattern {
    /// The first `count` elements, of `size` bytes each.
    #[inline]
    pub fn elements(size: i64, count: i64) -> Result<Self, MapError> {
        unsigned(size).and(unsigned(count))?;
        let len = size.checked_mul(count).ok_or(MapError::SectionOverflow)?;
        Ok(Self::bytes(ByteLen::new(len.cast_unsigned())))
    }

    #[inline]
    pub(super) fn bytes(len: ByteLen) -> Self {
        Self { start: 0, shape: Shape::contiguous(len) }
    }

    /// What `dims`, outermost first, select.
    pub fn cean(dims: &[CeanDim]) -> Result<Self, MapError> {
        let element = dims.last().map_or(ByteLen::ZERO, |dim| ByteLen::new(dim.size));
        // A size that overflows saturates, and is refused later if the section steps by it.
        let size = |dim: &CeanDim| i64::try_from(dim.size).unwrap_or(i64::MAX);
        Self::indexed(element, dims.iter().rev().map(|dim| (dim, size(dim))))
    }

    /// Each dimension, innermost first, comes with the bytes from one index to the next.
    pub(super) fn indexed<'a>(
        element: ByteLen,
        dims: impl Iterator<Item = (&'a CeanDim, i64)> + Clone,
    ) -> Result<Self, MapError> {
        let mut start = 0i64;
        for (dim, size) in dims.clone() {
            if dim.stride == 0 {
                return Err(MapError::ZeroStride);
            }
            let moved = dim.start.checked_mul(size).and_then(|bytes| start.checked_add(bytes));
            start = moved.ok_or(MapError::SectionOverflow)?;
        }
        let steps = dims
            .map(|(dim, size)| Dim { count: dim.length, step: dim.stride.saturating_mul(size) });
        Ok(Self { start, shape: Shape::new(element, steps)? })
    }

    /// These bytes of the array whose first element is at `origin`.
    #[inline]
    pub fn at(&self, origin: HostAddr) -> Result<Section<HostAddr>, MapError> {
        let start = origin.checked_offset(self.start).ok_or(MapError::SectionOverflow)?;
        Section::new(start, self.shape.clone())
    }

    #[inline]
    pub(super) fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The pattern cut to the size of `source`, which is to be copied into it.
    pub(super) fn fitted_to(&self, source: &Shape) -> Result<Self, MapError> {
        let (wanted, available) = (source.bytes(), self.shape.bytes());
        if wanted > available {
            return Err(MapError::SizesDiffer(wanted, available));
        }
        let shape = self.shape.prefix(wanted).ok_or(MapError::PartOfRow(wanted))?;
        let runs = [source.run().get(), shape.run().get()];
        if !runs[0].is_multiple_of(runs[1]) && !runs[1].is_multiple_of(runs[0]) {
            return Err(MapError::ShapesDiffer(source.run(), shape.run()));
        }
        Ok(Self { start: self.start, shape })
    }
}

impl From<Shape> for Pattern {
    fn from(shape: Shape) -> Self {
        Self { start: 0, shape }
    }
}
