//! Slices that are lent to one offload.
//!
//! Each gets device memory of its own for that offload, so slices may overlap as freely as Rust
//! lets them.

use bytemuck::Pod;
use offsim_domain::Span;
use offsim_domain::intel::{Direction, Storage};

use crate::argument::{Sealed, Vars, receive_slice};
use crate::axis::Selection;
use crate::{Argument, Axis, Error};

/// A slice that a kernel reads. See [`input`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Input<'a, T> {
    elements: &'a [T],
    selection: Selection,
}

/// A slice that a kernel writes. See [`output`] and [`inout`].
#[derive(Debug)]
#[must_use]
pub struct Output<'a, T> {
    elements: &'a mut [T],
    selection: Selection,
    direction: Direction,
}

/// Copies `elements` to the device, for the kernel to read.
pub fn input<T: Pod>(elements: &[T]) -> Input<'_, T> {
    Input { elements, selection: Selection::Whole }
}

/// Gives the kernel zeros to write over, and copies them back into `elements`.
pub fn output<T: Pod>(elements: &mut [T]) -> Output<'_, T> {
    Output { elements, selection: Selection::Whole, direction: Direction::Out }
}

/// Copies `elements` to the device, and back again after the kernel.
pub fn inout<T: Pod>(elements: &mut [T]) -> Output<'_, T> {
    Output { elements, selection: Selection::Whole, direction: Direction::InOut }
}

impl<T> Input<'_, T> {
    /// Moves only a section. The kernel still gets the whole array, with zeros elsewhere.
    pub fn section(self, axes: &[Axis]) -> Self {
        Self { selection: Selection::of(self.elements, axes), ..self }
    }
}

impl<T> Output<'_, T> {
    /// Moves only a section. The kernel still gets the whole array, with zeros elsewhere, and
    /// what it writes there stays on the device.
    pub fn section(self, axes: &[Axis]) -> Self {
        Self { selection: Selection::of(self.elements, axes), ..self }
    }
}

impl<T> Sealed for Input<'_, T> {}

impl<T: Pod> Argument for Input<'_, T> {
    type Parameter<'device> = &'device [T];
    type Borrowed = Self;

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(self.selection.describe(
            Span::of(self.elements),
            Direction::In,
            Storage::Automatic,
        )?);
        Ok(())
    }

    receive_slice!(&);
}

impl<T> Sealed for Output<'_, T> {}

impl<T: Pod> Argument for Output<'_, T> {
    type Parameter<'device> = &'device mut [T];
    type Borrowed = Self;

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(self.selection.describe(
            Span::of_mut(self.elements),
            self.direction,
            Storage::Automatic,
        )?);
        Ok(())
    }

    receive_slice!(&mut);
}
