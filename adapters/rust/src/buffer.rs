//! Arrays that exist only on a device.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::panic::Location;

use bytemuck::Pod;
use offsim_domain::ByteLen;
use offsim_domain::plan::Layout;

use crate::allocation::Allocation;
use crate::argument::{Sealed, Vars, receive_slice};
use crate::view::device_argument;
use crate::{Argument, Device, Error, ErrorKind, View, ViewMut};

/// An array on a device, with no copy on the host.
///
/// A kernel gets `&buffer` as `&[T]`, and `&mut buffer` as `&mut [T]`.
///
/// ```
/// let device = offsim::Runtime::new()?.device(0)?;
/// let mut squares = device.buffer::<usize>(4)?;
/// device.offload((&mut squares,), |squares| {
///     squares.iter_mut().enumerate().for_each(|(at, square)| *square = at * at);
/// })?;
/// assert_eq!(squares.view(2..)?.to_vec()?, [4, 9]);
/// # Ok::<(), offsim::Error>(())
/// ```
///
/// # Order
/// A queued offload or copy borrows a buffer only while it is being queued. If two of them use the
/// same elements, and either writes, the later one waits for the earlier one, whatever their streams
/// are. A blocking offload or copy waits in the same way. So the results are those of doing
/// everything in the program's order.
///
/// Dropping a buffer does not wait. Its memory is freed once its queued uses are over.
#[derive(Debug)]
pub struct Buffer<T> {
    allocation: Allocation,
    elements: PhantomData<T>,
}

impl Device {
    /// Makes a buffer of `len` zeros.
    #[track_caller]
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>, Error> {
        Buffer::new(self, len, true)
    }

    /// Makes a buffer that has a copy of `elements`.
    #[track_caller]
    pub fn buffer_from<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>, Error> {
        // The buffer is returned only once the upload has written all of it.
        let mut buffer = Buffer::new(self, elements.len(), false)?;
        buffer.upload(elements).map(|()| buffer)
    }
}

impl<T: Pod> Buffer<T> {
    #[track_caller]
    fn new(device: &Device, len: usize, is_zeroed: bool) -> Result<Self, Error> {
        const { assert!(size_of::<T>() > 0, "an array's elements must have a size") };
        let place = Location::caller();
        let Ok(array) = std::alloc::Layout::array::<T>(len) else {
            let cause = format!("no memory can hold {len} elements of {} bytes", size_of::<T>());
            return Err(Error::new(ErrorKind::OutOfMemory, cause).in_offload(place));
        };
        let layout = Layout::aligned(ByteLen::new(array.size() as u64), array.align() as u64);
        let allocation = Allocation::new(device, layout.with_zeroed(is_zeroed), place);
        Ok(Self {
            allocation: allocation.map_err(|it| it.in_offload(place))?,
            elements: PhantomData,
        })
    }

    /// The device that has the buffer.
    pub fn device(&self) -> &Device {
        &self.allocation.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        View::from(self).len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.allocation.bytes.is_empty()
    }

    /// The elements in `range`, to be read.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>, Error> {
        View::from(self).view(range)
    }

    /// The elements in `range`, to be written.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>, Error> {
        Ok(ViewMut::new(self.view(range)?.part))
    }

    /// Copies `from`, which has as many elements, from the host.
    #[track_caller]
    pub fn upload(&mut self, from: &[T]) -> Result<(), Error> {
        ViewMut::from(self).upload(from)
    }

    /// Copies the elements into `to`, which has as many.
    #[track_caller]
    pub fn download(&self, to: &mut [T]) -> Result<(), Error> {
        View::from(self).download(to)
    }

    /// Copies the elements into a new vector.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        View::from(self).to_vec()
    }

    /// Copies a buffer or a view on any device, as [`ViewMut::copy_from`] does.
    #[track_caller]
    pub fn copy_from<'a>(&mut self, from: impl Into<View<'a, T>>) -> Result<(), Error> {
        ViewMut::from(self).copy_from(from)
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for View<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::new(buffer.allocation.whole())
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for ViewMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self::new(buffer.allocation.whole())
    }
}

device_argument!(&Buffer<T>, |buffer| buffer.allocation.whole(), &);
device_argument!(&mut Buffer<T>, |buffer| buffer.allocation.whole(), &mut);
