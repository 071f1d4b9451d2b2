//! Parts of a buffer.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::allocation::Part;
use crate::argument::{Sealed, Vars, receive_slice};
use crate::axis::bounds;
use crate::transfer::{Transfer, check_lengths, relay};
use crate::{Argument, Error, ErrorKind};

/// A range of a [`Buffer`](crate::Buffer)'s elements, to be read. A kernel gets it as `&[T]`.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    pub(crate) part: Part<'a>,
    elements: PhantomData<&'a [T]>,
}

/// A range of a [`Buffer`](crate::Buffer)'s elements, to be written. A kernel gets it as `&mut [T]`.
/// To keep the view for another offload, pass `&mut view`.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    pub(crate) part: Part<'a>,
    elements: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> View<'a, T> {
    /// The part must be a whole number of aligned `T`s, which no [`ViewMut`] has meanwhile.
    #[inline]
    pub(crate) fn new(part: Part<'a>) -> Self {
        Self { part, elements: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.part.bytes.len().as_usize() / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.part.bytes.is_empty()
    }

    /// The elements in `range`, which counts from this view's first.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        let len = self.len();
        let (start, end) = bounds(&range, len);
        if start > end || end > len {
            let cause = format!("{start}..{end} is no range of {len} elements");
            return Err(Error::new(ErrorKind::BadArgument, cause));
        }
        Ok(Self::new(self.part.slice(start * size_of::<T>(), end * size_of::<T>())))
    }

    /// Copies the elements into `to`, which has as many.
    #[track_caller]
    pub fn download(&self, to: &mut [T]) -> Result<(), Error> {
        // SAFETY: `to` is `Pod`, and is borrowed mutably until the copy is over.
        unsafe { Transfer::download(self.part, to)?.run() }
    }

    /// Copies the elements into a new vector.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut elements = vec![T::zeroed(); self.len()];
        self.download(&mut elements).map(|()| elements)
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// The part must be a whole number of aligned `T`s, which no other view has meanwhile.
    #[inline]
    pub(crate) fn new(part: Part<'a>) -> Self {
        Self { part, elements: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        View::from(self).len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.part.bytes.is_empty()
    }

    /// The elements in `range`, which counts from this view's first, to be read.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>, Error> {
        View::from(self).view(range)
    }

    /// The elements in `range`, which counts from this view's first, to be written.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>, Error> {
        Ok(ViewMut::new(self.view(range)?.part))
    }

    /// Divides the view into the elements before `middle` and the others. Kernels on different
    /// streams can write the two side by side.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self), Error> {
        let whole = View::<T>::new(self.part);
        Ok((Self::new(whole.view(..middle)?.part), Self::new(whole.view(middle..)?.part)))
    }

    /// Copies `from`, which has as many elements, from the host.
    #[track_caller]
    pub fn upload(&mut self, from: &[T]) -> Result<(), Error> {
        // SAFETY: `from` is `Pod`, and is borrowed until the copy is over.
        unsafe { Transfer::upload(from, self.part)?.run() }
    }

    /// Copies a buffer or a view that has as many elements. Within one device, a kernel makes the
    /// copy. From another device, the elements pass through the host.
    #[track_caller]
    pub fn copy_from<'b>(&mut self, from: impl Into<View<'b, T>>) -> Result<(), Error> {
        let (from, device) = (from.into(), self.part.device());
        check_lengths(from.len(), self.len())?;
        if from.part.device().is(device) {
            device.offload((from, self), copy_kernel)
        } else {
            relay(from.part, self.part)
        }
    }
}

pub(crate) fn copy_kernel<T: Copy>(from: &[T], to: &mut [T]) {
    to.copy_from_slice(from);
}

impl<'a, T: Pod> From<&'a ViewMut<'_, T>> for View<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        Self::new(view.part)
    }
}

impl<'a, T: Pod> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        Self::new(view.part)
    }
}

/// Implements [`Argument`] for a type whose `$part` a kernel gets by `&` or by `&mut`.
macro_rules! device_argument {
    ($type:ty, |$this:ident| $part:expr, & $($mut:ident)?) => {
        impl<T: Pod> Sealed for $type {}

        impl<T: Pod> Argument for $type {
            type Parameter<'device> = &'device $($mut)? [T];
            type Borrowed = ();

            #[inline]
            fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
                let $this = self;
                $part.lend(vars, stringify!($($mut)?) == "mut")
            }

            receive_slice!(& $($mut)?);
        }
    };
}
pub(crate) use device_argument;

device_argument!(View<'_, T>, |view| view.part, &);
device_argument!(ViewMut<'_, T>, |view| view.part, &mut);
device_argument!(&ViewMut<'_, T>, |view| view.part, &);
device_argument!(&mut ViewMut<'_, T>, |view| view.part, &mut);
