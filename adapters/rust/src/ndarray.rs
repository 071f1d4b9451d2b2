//! Views of the `ndarray` crate as arguments. This needs the feature `ndarray`.
//!
//! Only a view's elements move, whatever its strides. The kernel gets a view of the same shape, in
//! the standard layout. A broadcast view has a stride of zero, and is refused.
//!
//! ```
//! use ndarray::{array, s};
//!
//! let device = offsim::Runtime::new()?.device(0)?;
//! let mut matrix = array![[1, 2, 3], [4, 5, 6]];
//! let outer_columns = offsim::ndarray::inout(matrix.slice_mut(s![.., ..;2]));
//! device.offload((outer_columns,), |mut columns| columns *= 10)?;
//! assert_eq!(matrix, array![[10, 2, 30], [40, 5, 60]]);
//! # Ok::<(), offsim::Error>(())
//! ```

use std::marker::PhantomData;

use ::ndarray::{ArrayView, ArrayViewMut, Dimension};
use bytemuck::{Pod, cast_slice_mut};
use offsim_domain::intel::Direction;
use offsim_domain::section::{Dim, MAX_RANK, Section, Shape};
use offsim_domain::wire::{VarReader, WireError};
use offsim_domain::{ByteLen, HostAddr, MapError};
use smallvec::SmallVec;

use crate::argument::{Sealed, Vars, packed, receive_array};
use crate::{Argument, Error, ErrorKind};

/// A view that a kernel reads. See [`input`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Input<'a, T, D>(View, PhantomData<ArrayView<'a, T, D>>);

/// A view that a kernel writes. See [`output`] and [`inout`].
#[derive(Debug)]
#[must_use]
pub struct Output<'a, T, D>(View, PhantomData<ArrayViewMut<'a, T, D>>);

/// Copies the view's elements to the device, for the kernel to read.
#[allow(clippy::needless_pass_by_value, reason = "the view's borrow goes into the result")]
pub fn input<T: Pod, D: Dimension>(view: ArrayView<'_, T, D>) -> Input<'_, T, D> {
    Input(View::new(view.as_ptr(), view.shape(), view.strides(), Direction::In), PhantomData)
}

/// Gives the kernel zeros to write over, and copies them back into the view.
pub fn output<T: Pod, D: Dimension>(view: ArrayViewMut<'_, T, D>) -> Output<'_, T, D> {
    writable(view, Direction::Out)
}

/// Copies the view's elements to the device, and back again after the kernel.
pub fn inout<T: Pod, D: Dimension>(view: ArrayViewMut<'_, T, D>) -> Output<'_, T, D> {
    writable(view, Direction::InOut)
}

fn writable<T, D: Dimension>(
    mut view: ArrayViewMut<'_, T, D>,
    direction: Direction,
) -> Output<'_, T, D> {
    Output(View::new(view.as_mut_ptr(), view.shape(), view.strides(), direction), PhantomData)
}

/// A view travels as three variables: its rank, its shape and its elements.
#[derive(Clone, Debug)]
struct View {
    rank: usize,
    shape: SmallVec<[usize; 4]>,
    section: Result<Section<HostAddr>, MapError>,
    direction: Direction,
}

impl View {
    fn new<T>(first: *const T, shape: &[usize], strides: &[isize], direction: Direction) -> Self {
        let size = size_of::<T>();
        let dims = shape.iter().zip(strides).rev().map(|(&count, &stride)| Dim {
            count: count as u64,
            // An axis of length 1 may have any stride, which is never used.
            step: stride.saturating_mul(size.cast_signed()) as i64,
        });
        let section = Shape::new(ByteLen::new(size as u64), dims)
            .and_then(|bytes| Section::new(HostAddr::of(first), bytes));
        Self { rank: shape.len(), shape: shape.into(), section, direction }
    }

    fn describe<'a, T>(&'a self, vars: &mut Vars<'a>) -> Result<(), Error> {
        let section =
            self.section.as_ref().map_err(|cause| Error::new(ErrorKind::BadArgument, cause))?;
        vars.push_overhead(&self.rank);
        vars.push_overhead(self.shape.as_slice());
        vars.push(packed::<T>(section, self.direction));
        Ok(())
    }
}

/// The shape and the first element of the next view.
fn receive_view<T: Pod, D: Dimension>(vars: &mut VarReader<'_>) -> Result<(D, *mut T), WireError> {
    let mut rank = [0];
    vars.value(cast_slice_mut::<usize, u8>(&mut rank))?;
    let mut shape = D::zeros(D::NDIM.unwrap_or(rank[0].min(MAX_RANK)));
    vars.value(cast_slice_mut(shape.slice_mut()))?;
    Ok((shape, receive_array::<T>(vars)?.cast()))
}

impl<T, D> Sealed for Input<'_, T, D> {}

impl<T: Pod, D: Dimension> Argument for Input<'_, T, D> {
    type Parameter<'device> = ArrayView<'device, T, D>;
    type Borrowed = Self;

    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe::<T>(vars)
    }

    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: the host packed the elements of a view of this shape into aligned device memory,
        // or had that zeroed. Only this offload uses it, until the kernel returns.
        receive_view::<T, D>(vars)
            .map(|(shape, first)| unsafe { ArrayView::from_shape_ptr(shape, first) })
    }
}

impl<T, D> Sealed for Output<'_, T, D> {}

impl<T: Pod, D: Dimension> Argument for Output<'_, T, D> {
    type Parameter<'device> = ArrayViewMut<'device, T, D>;
    type Borrowed = Self;

    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe::<T>(vars)
    }

    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: the host packed the elements of a view of this shape into aligned device memory,
        // or had that zeroed. Only this offload uses it, until the kernel returns.
        receive_view::<T, D>(vars)
            .map(|(shape, first)| unsafe { ArrayViewMut::from_shape_ptr(shape, first) })
    }
}
