//! Sections: regular patterns of bytes, described by counts and steps instead of lists of ranges.
//!
//! Intel's array notation, Fortran's array descriptors, OpenMP's strided updates and rectangular
//! copies all become a [`Section`]. The bytes of a section have an order, with the innermost
//! dimension varying fastest. [`stripes()`] pairs the bytes of two shapes in that order.

mod stripes;

use smallvec::SmallVec;

pub use self::stripes::{Stripe, Stripes, paired_runs, stripes};
pub use crate::error::MAX_RANK;
use crate::{Address, ByteLen, MapError, Span};

/// One dimension: everything inside it, repeated `count` times, `step` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// The number of repetitions.
    pub count: u64,
    /// The distance in bytes from one to the next. It may be negative.
    pub step: i64,
}

/// A pattern of bytes with no position: a contiguous run, repeated along some dimensions.
///
/// A dimension that continues the one inside it without a gap is merged with it, or with the run.
/// So a contiguous shape has no dimensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    run: ByteLen,
    /// Innermost first. Each has a count above one.
    dims: SmallVec<[Dim; 3]>,
}

impl Shape {
    /// `len` bytes with no gap.
    #[inline]
    pub fn contiguous(len: ByteLen) -> Self {
        Self { run: len, dims: SmallVec::new() }
    }

    /// Elements of `element` bytes, repeated along `dims`, innermost first.
    pub fn new(element: ByteLen, dims: impl IntoIterator<Item = Dim>) -> Result<Self, MapError> {
        let dims: SmallVec<[Dim; MAX_RANK + 1]> = dims.into_iter().collect();
        if dims.len() > MAX_RANK {
            return Err(MapError::Rank(dims.len()));
        }
        if element == ByteLen::ZERO || dims.iter().any(|dim| dim.count == 0) {
            return Ok(Self::contiguous(ByteLen::ZERO));
        }
        if dims.iter().any(|dim| dim.count > 1 && dim.step == 0) {
            return Err(MapError::ZeroStride);
        }
        check_size(element, &dims).ok_or(MapError::SectionOverflow)?;
        let mut shape = Self::contiguous(element);
        for dim in dims.into_iter().filter(|dim| dim.count > 1) {
            shape.repeat(dim);
        }
        Ok(shape)
    }

    fn repeat(&mut self, outer: Dim) {
        match self.dims.last_mut() {
            None if outer.step == self.run.get().cast_signed() => {
                self.run = ByteLen::new(self.run.get() * outer.count);
            }
            Some(inner)
                if inner.step.checked_mul(inner.count.cast_signed()) == Some(outer.step) =>
            {
                inner.count *= outer.count;
            }
            _ => self.dims.push(outer),
        }
    }

    /// The length of each contiguous run.
    #[inline]
    pub fn run(&self) -> ByteLen {
        self.run
    }

    /// The dimensions that remain after folding, innermost first.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// Whether the shape is a single run.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.dims.is_empty()
    }

    /// The number of bytes in all runs.
    #[inline]
    pub fn bytes(&self) -> ByteLen {
        ByteLen::new(self.dims.iter().fold(self.run.get(), |bytes, dim| bytes * dim.count))
    }

    /// The shape of the first `len` bytes. Returns `None` if there are fewer, or if they are not a
    /// whole number of rows of some dimension.
    pub fn prefix(&self, len: ByteLen) -> Option<Self> {
        if len <= self.run {
            return Some(Self::contiguous(len));
        }
        let (mut prefix, mut rows) = (Self::contiguous(self.run), len.get());
        for (&dim, row) in self.dims.iter().zip(self.row_counts()) {
            rows = rows.is_multiple_of(row).then(|| rows / row)?;
            prefix.dims.push(Dim { count: rows.min(dim.count), ..dim });
            if rows <= dim.count {
                return Some(prefix);
            }
        }
        None
    }

    /// For each dimension, the number of bytes or repetitions in the one inside it.
    fn row_counts(&self) -> impl Iterator<Item = u64> {
        std::iter::once(self.run.get()).chain(self.dims.iter().map(|dim| dim.count))
    }

    /// The position of the lowest byte, relative to the first, and the distance from there to
    /// past the highest.
    #[inline]
    fn reach(&self) -> (i64, ByteLen) {
        self.dims.iter().fold((0, self.run), |(lowest, len), dim| {
            let travel = dim.step * (dim.count - 1).cast_signed();
            (lowest + travel.min(0), ByteLen::new(len.get() + travel.unsigned_abs()))
        })
    }
}

/// Checks once that the size and the reach fit an `i64`, so that later arithmetic need not.
fn check_size(element: ByteLen, dims: &[Dim]) -> Option<()> {
    let element = i64::try_from(element.get()).ok()?;
    dims.iter()
        .try_fold((element, element), |(bytes, reach), dim| {
            let count = i64::try_from(dim.count).ok()?;
            let travel = dim.step.checked_mul(count - 1)?.checked_abs()?;
            Some((bytes.checked_mul(count)?, reach.checked_add(travel)?))
        })
        .map(drop)
}

/// A [`Shape`] at an address. All of its bytes lie in the address space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section<A> {
    start: A,
    shape: Shape,
}

impl<A: Address> Section<A> {
    /// The bytes of `shape`, whose first run is at `start`.
    #[inline]
    pub fn new(start: A, shape: Shape) -> Result<Self, MapError> {
        let (lowest, len) = shape.reach();
        Span::new(start.checked_offset(lowest).ok_or(MapError::SectionOverflow)?, len)?;
        Ok(Self { start, shape })
    }

    /// A box in a row-major array at `array`. `axes` are outermost first.
    ///
    /// The extents are used only to compute the steps. As in other runtimes, the box may reach past
    /// them.
    pub fn of_box(array: A, element: ByteLen, axes: &[BoxAxis]) -> Result<Self, MapError> {
        let times = |step: i64, count: u64| step.checked_mul(i64::try_from(count).ok()?);
        let mut dims = SmallVec::<[Dim; 4]>::new();
        let (mut start, mut size) = (array, times(1, element.get()));
        for axis in axes.iter().rev() {
            let step = size.ok_or(MapError::SectionOverflow)?;
            let moved = times(step, axis.first).and_then(|bytes| start.checked_offset(bytes));
            start = moved.ok_or(MapError::SectionOverflow)?;
            dims.push(Dim { count: axis.count, step });
            size = times(step, axis.extent);
        }
        Self::new(start, Shape::new(element, dims)?)
    }

    /// The address of the first run. With a negative step, it is not the lowest.
    #[inline]
    pub fn start(&self) -> A {
        self.start
    }

    /// The pattern of the bytes.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The smallest span that holds every byte.
    #[inline]
    pub fn extent(&self) -> Span<A> {
        let (lowest, len) = self.shape.reach();
        let start = self.start.wrapping_offset(lowest);
        Span::between(start, start.wrapping_offset(len.get().cast_signed()))
    }

    /// Checks that this section and `other` have the same number of bytes.
    #[inline]
    pub fn check_same_size<B: Address>(&self, other: &Section<B>) -> Result<(), MapError> {
        match (self.shape.bytes(), other.shape.bytes()) {
            (ours, theirs) if ours == theirs => Ok(()),
            (ours, theirs) => Err(MapError::SizesDiffer(ours, theirs)),
        }
    }

    /// The same bytes, with their positions counted from `origin`, which must not be above any of
    /// them.
    #[inline]
    pub(crate) fn relative_to<B: Address>(&self, origin: A) -> Section<B> {
        debug_assert!(origin <= self.extent().start());
        Section { start: B::new(self.start.get() - origin.get()), shape: self.shape.clone() }
    }
}

impl<A: Address> From<Span<A>> for Section<A> {
    #[inline]
    fn from(span: Span<A>) -> Self {
        Self { start: span.start(), shape: Shape::contiguous(span.len()) }
    }
}

/// One dimension of a box in an array, counted in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BoxAxis {
    /// The length of the array.
    pub extent: u64,
    /// The box's first index.
    pub first: u64,
    /// The length of the box.
    pub count: u64,
}
