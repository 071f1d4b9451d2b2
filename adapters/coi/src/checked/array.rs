//! Sections as COI's array descriptors.

use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, HostAddr};

use crate::raw::{Array, Dimension, MAX_RANK};

/// The two sides of a multi-dimensional copy.
#[derive(Debug)]
pub(crate) struct Arrays {
    pub(super) host: Array,
    pub(super) device: Array,
    /// Where in its buffer the device's array starts.
    pub(super) offset: u64,
}

impl Arrays {
    /// The descriptors, if COI can take both shapes. The first run of the `device`'s shape is at
    /// `offset` in a buffer of `size` bytes.
    pub(crate) fn new(
        host: &Section<HostAddr>,
        device: &Shape,
        offset: u64,
        size: u64,
    ) -> Option<Self> {
        let host = describe(host.start().get().cast_signed(), host.shape())?;
        let mut device = describe(0, device)?;
        let offset = fit_rows(&mut device, offset.cast_signed(), size.cast_signed())?;
        Some(Self { host, device, offset: offset.cast_unsigned() })
    }
}

/// Elements are bytes, so that both sides have as many, and the run takes up one dimension. COI
/// describes parts of arrays, so each step must be at least as long as all that lies inside it.
fn describe(base: i64, shape: &Shape) -> Option<Array> {
    let rank = Some(shape.dims().len() + 1).filter(|&rank| rank <= MAX_RANK)?;
    let inner = (shape.run().get(), 1);
    let outer = shape.dims().iter().map(|dim| (dim.count, dim.step));
    let mut array = Array { base, rank: (rank as u32).into(), ..Array::default() };
    let mut extent = 1;
    for (place, (count, size)) in
        array.dimensions[..rank].iter_mut().rev().zip([inner].into_iter().chain(outer))
    {
        if size < extent {
            return None;
        }
        let upper = count.cast_signed() - 1;
        *place = Dimension { size, first_index: 0, lower: 0, upper, stride: 1 };
        extent += size * upper;
    }
    Some(array)
}

/// The offset at which Intel's library accepts `array` in a buffer of `size` bytes, if there is
/// one.
///
/// The library wants all of the last row to lie in the buffer, and not only the bytes that are
/// copied. A column that starts in the middle of a row would therefore overhang the buffer's end.
/// So such an array is made to start earlier, and its inner indices are raised to name the same
/// bytes.
fn fit_rows(array: &mut Array, mut offset: i64, size: i64) -> Option<i64> {
    let (rows, inner) =
        array.dimensions[..array.rank.cast_unsigned() as usize].split_first_mut()?;
    let latest = size.checked_sub(rows.size.checked_mul(rows.upper + 1)?)?;
    let mut enclosing = rows.size;
    for dimension in inner {
        if offset > latest {
            let spare_indices = (enclosing / dimension.size - (dimension.upper + 1)).max(0);
            let shift = spare_indices.min(offset / dimension.size);
            (dimension.lower, dimension.upper) = (shift, dimension.upper + shift);
            offset -= shift * dimension.size;
        }
        enclosing = dimension.size;
    }
    (offset <= latest).then_some(offset)
}
