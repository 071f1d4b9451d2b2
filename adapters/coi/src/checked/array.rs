//! Sections as COI's array descriptors.

use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, HostAddr};

use crate::raw::{Array, Dimension, MAX_RANK};

/// The two sides of a multi-dimensional copy.
#[derive(Debug)]
pub(crate) struct Arrays {
    pub(super) host: Array,
    pub(super) device: Array,
}

impl Arrays {
    /// The descriptors, if COI can take both shapes.
    pub(crate) fn new(host: &Section<HostAddr>, device: &Shape) -> Option<Self> {
        let base = host.start().get().cast_signed();
        Some(Self { host: describe(base, host.shape())?, device: describe(0, device)? })
    }
}

/// Elements are bytes, so that both sides have as many, and the run takes up one dimension. COI
/// describes parts of arrays, so each step must pass all that is inside it.
fn describe(base: i64, shape: &Shape) -> Option<Array> {
    let rank = Some(shape.dims().len() + 1).filter(|&rank| rank <= MAX_RANK)?;
    let inner = (shape.run().get(), 1);
    let outer = shape.dims().iter().map(|dim| (dim.count, dim.step));
    let mut array = Array { base, rank: (rank as u32).into(), ..Array::default() };
    let mut reach = 1;
    for (place, (count, size)) in
        array.dimensions[..rank].iter_mut().rev().zip([inner].into_iter().chain(outer))
    {
        if size < reach {
            return None;
        }
        let upper = count.cast_signed() - 1;
        *place = Dimension { size, first_index: 0, lower: 0, upper, stride: 1 };
        reach += size * upper;
    }
    Some(array)
}
