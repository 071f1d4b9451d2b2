//! Sections in C/C++ Extensions for Array Notation: `a[start:length:stride]`.

use crate::section::{Dim, Section, Shape};
use crate::{Address, ByteLen, HostAddr, MapError};

/// One dimension of a CEAN section.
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

/// The bytes that `dims`, outermost first, select from the array at `base`.
pub fn cean_section(base: HostAddr, dims: &[CeanDim]) -> Result<Section<HostAddr>, MapError> {
    let in_bytes = |indices: i64, dim: &CeanDim| indices.checked_mul(i64::try_from(dim.size).ok()?);
    let mut start = base;
    for dim in dims {
        if dim.stride == 0 {
            return Err(MapError::ZeroStride);
        }
        let moved = in_bytes(dim.start, dim).and_then(|bytes| start.checked_offset(bytes));
        start = moved.ok_or(MapError::SectionOverflow)?;
    }
    // A step that overflows saturates, and the shape refuses it if it is ever taken.
    let steps = dims
        .iter()
        .rev()
        .map(|dim| Dim { count: dim.length, step: in_bytes(dim.stride, dim).unwrap_or(i64::MAX) });
    let element = dims.last().map_or(ByteLen::ZERO, |dim| ByteLen::new(dim.size));
    Section::new(start, Shape::new(element, steps)?)
}
