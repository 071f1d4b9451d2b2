//! What a routine of libgfortran reads and writes, taken in as accesses by the routine's caller.

use std::ops::{ControlFlow, Range};

use super::call::Call;
use crate::access::{copy_from, load_bytes, store_block};
use crate::array::Array;
use crate::shadow::{Poison, bytes_at};

/// What a routine does with some of its arguments.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// It computes with each element, or writes it out.
    Loads(Data),
    /// It moves each element elsewhere, which does no harm if nothing has written that element.
    Copies(Data),
    /// It gives each element a value.
    Stores(Data),
}

/// Some elements. Each number is a place among the arguments that are integers or pointers.
#[derive(Clone, Copy)]
pub(super) enum Data {
    /// All those of a descriptor.
    All(usize),
    /// Those of the first descriptor for which the second, a mask, is true or absent.
    Masked(usize, usize),
    /// All those of a descriptor, unless a pointer leads to `.false.`.
    AllIf(usize, usize),
    /// As many of the first descriptor's as the second, a shape, has room for.
    Reshaped(usize, usize),
    /// As many of the first descriptor's as the second, a mask, has true elements.
    Selected(usize, usize),
    /// Those of a descriptor that stay after a shift. `amount` and `dimension` point to integers of
    /// `kind` bytes.
    Shifted { array: usize, amount: usize, dimension: usize, kind: u64 },
    /// A pointer and a kind, which together give a value of so many `parts`.
    Number { at: usize, kind: usize, parts: u64 },
    /// A pointer to one value of `len` bytes.
    Value { at: usize, len: u64 },
    /// A pointer, and the number of characters there.
    Text { at: usize, len: usize },
}

impl Effect {
    /// Takes in the accesses. A read ends at its first finding, since the rest would only repeat it.
    ///
    /// # Safety
    /// The arguments of `call` are what this effect takes them for.
    pub(super) unsafe fn take_in(self, call: &Call) {
        let (Self::Loads(data) | Self::Copies(data) | Self::Stores(data)) = self;
        let visit = |bytes: Range<u64>, element_len: u64| match self {
            Self::Stores(_) => {
                store_block(bytes.start, bytes.end - bytes.start, call.caller);
                ControlFlow::Continue(())
            }
            Self::Copies(_) if copy_from(&bytes, call.caller).is_finding => ControlFlow::Break(()),
            Self::Copies(_) => ControlFlow::Continue(()),
            Self::Loads(_) => load_elements(&bytes, element_len, call.caller),
        };
        // SAFETY: `for_each_run` requires what this function does.
        unsafe { data.for_each_run(&call.arguments, visit) };
    }
}

pub(super) fn load_elements(bytes: &Range<u64>, element_len: u64, caller: u64) -> ControlFlow<()> {
    let load = |bytes: Range<u64>| load_bytes(&bytes, Poison::on(&bytes), caller);
    let is_finding = if Poison::on(bytes).count == 0 {
        load(bytes.clone())
    } else {
        bytes.clone().step_by(element_len as usize).any(|start| load(bytes_at(start, element_len)))
    };
    if is_finding { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Data {
    /// Visits the bytes of each run of elements, with the length of one element.
    ///
    /// # Safety
    /// `arguments` are what this value takes them for.
    unsafe fn for_each_run(
        self,
        arguments: &[u64; 6],
        mut visit: impl FnMut(Range<u64>, u64) -> ControlFlow<()>,
    ) -> Option<ControlFlow<()>> {
        // SAFETY: it is called only for the arguments that are descriptors.
        let array = |place: usize| unsafe { Array::at(arguments[place]) };
        // SAFETY: it is called only for the integers and logicals that the routine itself reads.
        let integer = |bytes: Range<u64>| unsafe { integer_in(bytes) };
        let optional = |place: usize, kind| {
            Some(arguments[place]).filter(|&it| it != 0).map(|it| integer(bytes_at(it, kind)))
        };
        let values = |it: Array| (0..it.count()).map(move |index| integer(it.element(index)));
        let whole = |array: Array| (array, u64::MAX);
        let (array, count) = match self {
            Self::All(place) => whole(array(place)?),
            Self::Masked(place, mask) => match (array(place)?, array(mask)) {
                (array, None) => whole(array),
                (array, Some(mask)) => {
                    let mut chosen = (0..array.count()).zip(values(mask)).filter(|it| it.1 != 0);
                    let visit = |(index, _)| visit(array.element(index), array.element_len);
                    return Some(chosen.try_for_each(visit));
                }
            },
            Self::AllIf(place, mask) => {
                whole(array(place).filter(|_| optional(mask, 4) != Some(0))?)
            }
            Self::Reshaped(place, shape) => {
                let extents = values(array(shape)?).map(|it| it.try_into().unwrap_or(0));
                (array(place)?, extents.fold(1, u64::saturating_mul))
            }
            Self::Selected(place, mask) => {
                (array(place)?, values(array(mask)?).filter(|&it| it != 0).count() as u64)
            }
            Self::Shifted { array: place, amount, dimension, kind } => {
                let index = optional(dimension, kind).unwrap_or(1).checked_sub(1)?;
                whole(array(place)?.shifted(index.try_into().ok()?, optional(amount, kind)?)?)
            }
            Self::Number { at, kind, parts } => {
                // A real of kind 10 takes 16 bytes.
                let len = u64::from(arguments[kind] as u8).next_power_of_two();
                whole(Array::scalar(arguments[at], parts * len))
            }
            Self::Value { at, len } => whole(Array::scalar(arguments[at], len)),
            Self::Text { at, len } => whole(Array::scalar(arguments[at], arguments[len])),
        };
        Some(array.for_each_run(count, |bytes| visit(bytes, array.element_len)))
    }
}

/// The signed integer in `bytes`, or its low half if it has sixteen.
///
/// # Safety
/// `bytes` are readable.
unsafe fn integer_in(bytes: Range<u64>) -> i64 {
    // SAFETY: each read stays within `bytes`.
    unsafe {
        match bytes.end - bytes.start {
            0 => 0,
            1 => (bytes.start as *const i8).read().into(),
            2..4 => (bytes.start as *const i16).read_unaligned().into(),
            4..8 => (bytes.start as *const i32).read_unaligned().into(),
            8.. => (bytes.start as *const i64).read_unaligned(),
        }
    }
}
