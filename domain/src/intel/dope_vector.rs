//! Fortran's array descriptors.

use smallvec::SmallVec;

use crate::section::{Dim, Section, Shape};
use crate::{ByteLen, HostAddr, MapError};

/// An array, or a section of one, as Fortran describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DopeVector {
    /// The first element, which has the lower bound as its index in every dimension.
    pub base: HostAddr,
    /// The size of an element.
    pub element: ByteLen,
    /// The first varies fastest. A scalar has none.
    pub dims: SmallVec<[DopeDim; 3]>,
}

/// One dimension of a [`DopeVector`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DopeDim {
    /// The first index. It has no effect on where the elements are.
    pub lower_bound: i64,
    /// The number of indices.
    pub extent: i64,
    /// The bytes from one index to the next. It may be negative.
    pub step: i64,
}

impl DopeVector {
    /// The elements' bytes, in Fortran's array element order.
    pub fn section(&self) -> Result<Section<HostAddr>, MapError> {
        if let Some(dim) = self.dims.iter().find(|dim| dim.extent < 0) {
            return Err(MapError::NegativeLength(dim.extent));
        }
        let dims =
            self.dims.iter().map(|dim| Dim { count: dim.extent.cast_unsigned(), step: dim.step });
        Section::new(self.base, Shape::new(self.element, dims)?)
    }
}
