//! gfortran's array descriptors, and the bytes of their elements.

use std::ops::{ControlFlow, Range};

use crate::shadow::bytes_at;

const MAX_RANK: usize = 15;

/// How a descriptor starts, from GCC 8 on. One [`Bounds`] follows for each dimension.
#[repr(C)]
struct Head {
    first: u64,
    offset: i64,
    element_len: u64,
    version: i32,
    rank: u8,
    kind_of_type: u8,
    attribute: i16,
    span: i64,
}

#[repr(C)]
struct Bounds {
    /// The distance between neighbours, in elements.
    stride: i64,
    lower: i64,
    upper: i64,
}

#[derive(Clone, Copy, Default)]
struct Dimension {
    count: u64,
    /// The distance between neighbours, in bytes.
    step: i64,
}

/// Where the elements of an array lie.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub(crate) first: u64,
    pub(crate) element_len: u64,
    rank: usize,
    dimensions: [Dimension; MAX_RANK],
}

impl Array {
    /// The array that `descriptor` describes, unless that is absent or has no memory yet.
    ///
    /// # Safety
    /// `descriptor` is zero, or the address of a descriptor.
    pub(crate) unsafe fn at(descriptor: u64) -> Option<Self> {
        let head = descriptor as *const Head;
        // SAFETY: the pointer is null or a descriptor's. The other fields are read only if the array
        // has memory, since they may not be set otherwise.
        let &Head { first, element_len, rank, .. } =
            unsafe { (!head.is_null() && (*head).first != 0).then(|| &*head) }?;
        let mut array = Self { rank: rank.into(), ..Self::scalar(first, element_len) };
        for (index, dimension) in array.dimensions.get_mut(..array.rank)?.iter_mut().enumerate() {
            // SAFETY: a descriptor has as many bounds after its head as its rank says.
            let bounds = unsafe { &*head.add(1).cast::<Bounds>().add(index) };
            let count = bounds.upper.saturating_sub(bounds.lower).saturating_add(1);
            let step = bounds.stride.wrapping_mul(element_len.cast_signed());
            *dimension = Dimension { count: count.try_into().unwrap_or(0), step };
        }
        Some(array)
    }

    pub(crate) fn scalar(first: u64, element_len: u64) -> Self {
        Self { first, element_len, rank: 0, dimensions: [Dimension::default(); MAX_RANK] }
    }

    fn dimensions(&self) -> &[Dimension] {
        &self.dimensions[..self.rank]
    }

    /// The number of elements.
    pub(crate) fn count(&self) -> u64 {
        self.dimensions().iter().fold(1, |count, it| count.saturating_mul(it.count))
    }

    /// The bytes of the element with this place in Fortran's order, which is below [`Self::count`].
    pub(crate) fn element(&self, mut index: u64) -> Range<u64> {
        let mut start = self.first;
        for Dimension { count, step } in self.dimensions() {
            start = start.wrapping_add_signed((index % count).cast_signed().wrapping_mul(*step));
            index /= count;
        }
        bytes_at(start, self.element_len)
    }

    /// How many elements lie side by side, in Fortran's order, before there is a jump.
    fn run_count(&self) -> u64 {
        let mut run: u64 = 1;
        for dimension in self.dimensions() {
            let len = run.wrapping_mul(self.element_len);
            if dimension.count != 1 && dimension.step != len.cast_signed() {
                break;
            }
            run = run.saturating_mul(dimension.count);
        }
        run
    }

    /// Visits the bytes of each run of elements that lie side by side, among the first `count`.
    pub(crate) fn for_each_run(
        &self,
        count: u64,
        mut visit: impl FnMut(Range<u64>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (count, run) = (count.min(self.count()), self.run_count().max(1));
        (0..count).step_by(run as usize).try_for_each(|index| {
            let len = run.min(count - index).saturating_mul(self.element_len);
            visit(bytes_at(self.element(index).start, len))
        })
    }

    /// What is left when `shift` elements fall off the start of the dimension with this `index`, or
    /// off its end if `shift` is negative.
    pub(crate) fn shifted(mut self, index: usize, shift: i64) -> Option<Self> {
        let dimension = self.dimensions[..self.rank].get_mut(index)?;
        dimension.count = dimension.count.saturating_sub(shift.unsigned_abs());
        self.first = self.first.wrapping_add_signed(shift.max(0).wrapping_mul(dimension.step));
        Some(self)
    }
}
