//! Fortran's array descriptors.

use smallvec::SmallVec;

use super::pattern::unsigned;
use super::{CeanDim, Pattern};
use crate::section::{Dim, Section, Shape};
use crate::{ByteLen, HostAddr, MapError};

/// An array, or a section of one, as Fortran describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DopeVector {
    /// The first element, which has the lower bound as its index in every dimension.
    pub base: HostAddr,
    /// The size of an element.
    pub element: ByteLen,
    /// The dimensions, of which the first varies fastest. A scalar has none.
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
        self.whole()?.at(self.base)
    }

    /// All elements.
    pub fn whole(&self) -> Result<Pattern, MapError> {
        self.dims.iter().try_for_each(|dim| unsigned(dim.extent).map(drop))?;
        let dims =
            self.dims.iter().map(|dim| Dim { count: dim.extent.cast_unsigned(), step: dim.step });
        Ok(Shape::new(self.element, dims)?.into())
    }

    /// What `length(count)` selects: elements at the first dimension's step, or a scalar's bytes.
    pub fn first(&self, count: i64) -> Result<Pattern, MapError> {
        let Some(&DopeDim { step, .. }) = self.dims.first() else {
            return Pattern::elements(1, count);
        };
        Ok(Shape::new(self.element, [Dim { count: unsigned(count)?, step }])?.into())
    }

    /// What `dims`, outermost first, select. The array's own steps are used, and the sizes in
    /// `dims` are ignored.
    pub fn slice(&self, dims: &[CeanDim]) -> Result<Pattern, MapError> {
        match dims.len() {
            rank if rank == self.dims.len() => {
                let steps = self.dims.iter().map(|dim| dim.step);
                Pattern::indexed(self.element, dims.iter().rev().zip(steps))
            }
            // An array with no gaps may be viewed in any rank.
            _ if self.whole()?.shape().is_contiguous() => Pattern::cean(dims),
            slice => Err(MapError::RanksDiffer { slice, array: self.dims.len() }),
        }
    }
}
