//! Array sections with gaps, as OpenMP compilers describe them.
//!
//! For `a[first:count:step]` the compiler passes `first`, `count` and a byte stride, which is
//! `step` times the size of one index. The section starts `first` *indices* in, so that size is
//! needed, and the compiler does not pass it. It is known for the innermost dimension (the
//! element size) and wherever the step is known. Elsewhere it is inferred from what is mapped.

use smallvec::SmallVec;

use crate::section::{Dim, Section, Shape};
use crate::{Address, ByteLen, HostAddr, MapError, Span};

/// The largest step that is tried when the step is not known.
const MAX_INFERRED_STEP: u64 = 4096;

/// An array section in a `to` or `from` clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StridedSection {
    /// The array.
    pub base: HostAddr,
    /// The size of one index of the innermost dimension.
    pub element: ByteLen,
    /// Outermost first.
    pub axes: SmallVec<[StridedAxis; 3]>,
}

/// One dimension of a [`StridedSection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedAxis {
    /// The first index.
    pub first: u64,
    /// The number of indices.
    pub count: u64,
    /// The bytes from one of the section's indices to the next.
    pub stride: u64,
    /// What the source text says of the step.
    pub step: Step,
}

/// What is known of the step of a dimension, in indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The step is this number.
    Known(u64),
    /// The source has a step that is not a literal.
    Computed,
    /// There is no source text. The step is taken to be 1 unless that cannot be.
    Unknown,
}

impl StridedSection {
    /// The section's bytes. `is_mapped` says whether one association holds a span.
    pub(super) fn resolve(
        &self,
        is_mapped: impl Fn(Span<HostAddr>) -> bool,
    ) -> Result<Section<HostAddr>, MapError> {
        let dims = self.axes.iter().rev();
        let dims = dims.map(|axis| Dim { count: axis.count, step: axis.stride.cast_signed() });
        let shape = Shape::new(self.element, dims)?;
        let place = |sizes: &[u64]| self.place(sizes, &shape);
        let plain: Sizes = (0..self.axes.len()).map(|at| self.plain_size(at)).collect();
        let fits = |sizes: &[u64]| place(sizes).is_ok_and(|section| is_mapped(section.extent()));

        let mut doubtful = (0..self.axes.len()).filter(|&at| self.is_doubtful(at));
        let Some(dimension) = doubtful.clone().next() else { return place(&plain) };
        let has_step = doubtful.any(|at| self.axes[at].step == Step::Computed);
        if shape.bytes() == ByteLen::ZERO || (!has_step && fits(&plain)) {
            return place(&plain);
        }
        let mut search = Search { section: self, fits: &fits, found: SmallVec::new() };
        search.try_sizes(&mut plain.clone(), self.axes.len());
        match search.found.as_slice() {
            [] => place(&plain),
            [only] => place(only),
            _ => Err(MapError::AmbiguousStride { dimension }),
        }
    }

    /// Whether the start of the section depends on a size that is not known.
    fn is_doubtful(&self, at: usize) -> bool {
        let axis = &self.axes[at];
        at + 1 < self.axes.len() && axis.first != 0 && !matches!(axis.step, Step::Known(1..))
    }

    /// The size of one index, if a step that is not known is 1.
    fn plain_size(&self, at: usize) -> u64 {
        match self.axes[at] {
            _ if at + 1 == self.axes.len() => self.element.get(),
            StridedAxis { stride, step: Step::Known(step @ 1..), .. } => stride / step,
            StridedAxis { stride, .. } => stride,
        }
    }

    fn place(&self, sizes: &[u64], shape: &Shape) -> Result<Section<HostAddr>, MapError> {
        let start = self.axes.iter().zip(sizes).try_fold(self.base, |start, (axis, &size)| {
            start.checked_offset(axis.first.cast_signed().checked_mul(size.cast_signed())?)
        });
        Section::new(start.ok_or(MapError::SectionOverflow)?, shape.clone())
    }
}

/// The size of one index in each dimension, outermost first.
type Sizes = SmallVec<[u64; 4]>;

/// Looks for the sizes with which a section lies in mapped memory, until it has found two.
struct Search<'a> {
    section: &'a StridedSection,
    fits: &'a dyn Fn(&[u64]) -> bool,
    found: SmallVec<[Sizes; 2]>,
}

impl Search<'_> {
    /// Tries each possible size of the outermost `open` dimensions, from the inside out.
    fn try_sizes(&mut self, sizes: &mut Sizes, open: usize) {
        let Some(at) = open.checked_sub(1) else {
            if (self.fits)(sizes) {
                self.found.push(sizes.clone());
            }
            return;
        };
        if !self.section.is_doubtful(at) {
            return self.try_sizes(sizes, at);
        }
        let (element, stride) = (self.section.element.get(), self.section.axes[at].stride);
        // One index holds whole elements, and all of the section's inner dimensions.
        let inner = self.section.axes[open..].iter().zip(&sizes[open..]);
        let least = inner.fold(element, |least, (axis, &size)| {
            let size = if axis.first == 0 { 0 } else { size };
            let last = axis.count.saturating_sub(1).saturating_mul(axis.stride);
            least.saturating_add(axis.first.saturating_mul(size)).saturating_add(last)
        });
        for step in (1..=MAX_INFERRED_STEP).take_while(|step| stride / step >= least) {
            if self.found.len() < 2 && stride.is_multiple_of(step.saturating_mul(element)) {
                sizes[at] = stride / step;
                self.try_sizes(sizes, at);
            }
        }
    }
}
