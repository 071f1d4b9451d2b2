//! Sections of an array.

use std::ops::{Bound, RangeBounds};

use offsim_domain::intel::{CeanDim, Direction, Parameter, Storage};
use offsim_domain::{HostAddr, MapError, Span};
use smallvec::SmallVec;

use crate::{Error, ErrorKind};

/// One dimension of a row-major array, and the indices of it that a section takes.
///
/// A section is a list of axes, outermost first, whose lengths multiply to the slice's length.
/// This one takes column 3 from every other row of a 100 × 8 matrix:
///
/// ```
/// # use offsim::Axis;
/// let section = [Axis::new(100).step_by(2), Axis::new(8).index(3)];
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Axis {
    len: usize,
    start: usize,
    end: usize,
    step: usize,
}

impl Axis {
    /// A dimension of length `len`, with all of its indices.
    pub fn new(len: usize) -> Self {
        Self { len, start: 0, end: len, step: 1 }
    }

    /// Takes only the indices in `range`.
    pub fn range(self, range: impl RangeBounds<usize>) -> Self {
        let (start, end) = bounds(&range, self.len);
        Self { start, end, ..self }
    }

    /// Takes only this index.
    pub fn index(self, index: usize) -> Self {
        self.range(index..=index)
    }

    /// Takes the range's first index, and every `step`th after it.
    pub fn step_by(self, step: usize) -> Self {
        Self { step, ..self }
    }
}

/// The start and the end of `range` among `len` indices. They are not checked.
pub(crate) fn bounds(range: &impl RangeBounds<usize>, len: usize) -> (usize, usize) {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    (start, end)
}

/// The part of an array that moves. An invalid section keeps its error until the offload can report
/// it.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    Whole,
    Section(Result<SmallVec<[CeanDim; 3]>, Error>),
}

impl Selection {
    pub(crate) fn of<T>(array: &[T], axes: &[Axis]) -> Self {
        Self::Section(dimensions(array, axes))
    }

    /// The parameter for `array`, of which this selection moves.
    #[inline]
    pub(crate) fn describe(
        &self,
        array: Span<HostAddr>,
        direction: Direction,
        storage: Storage,
    ) -> Result<Parameter<'_>, Error> {
        match self {
            Self::Whole => Ok(Parameter::Pointer { span: array, direction, storage }),
            Self::Section(Ok(dims)) => Ok(Parameter::Cean { array, dims, direction, storage }),
            Self::Section(Err(error)) => Err(error.clone()),
        }
    }
}

fn dimensions<T>(array: &[T], axes: &[Axis]) -> Result<SmallVec<[CeanDim; 3]>, Error> {
    let refuse = |cause: &dyn std::fmt::Display| Error::new(ErrorKind::BadArgument, cause);
    let lengths = || axes.iter().map(|axis| axis.len);
    if axes.is_empty() || lengths().try_fold(1, usize::checked_mul) != Some(array.len()) {
        let (shape, len) = (lengths().collect::<Vec<_>>(), array.len());
        return Err(refuse(&format_args!("the shape {shape:?} does not describe {len} elements")));
    }
    let mut size = size_of_val(array);
    let dims = axes.iter().enumerate().map(|(dimension, &Axis { len, start, end, step })| {
        if start > end || end > len {
            return Err(refuse(&format_args!(
                "{start}..{end} is no range in dimension {dimension}, of length {len}"
            )));
        }
        if step == 0 {
            return Err(refuse(&MapError::ZeroStride));
        }
        size = size.checked_div(len).unwrap_or(0);
        let signed = |number| i64::try_from(number).unwrap_or(i64::MAX);
        let length = (end - start).div_ceil(step) as u64;
        Ok(CeanDim { size: size as u64, start: signed(start), length, stride: signed(step) })
    });
    dims.collect()
}
