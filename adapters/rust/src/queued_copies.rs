//! Copies that wait their turn on a stream. The stream may be on any device.

use std::panic::Location;

use bytemuck::Pod;

use crate::kernel::launch;
use crate::transfer::{Transfer, check_lengths, queue, queue_relay};
use crate::view::copy_kernel;
use crate::{Error, Scope, Signal, Stream, View, ViewMut};

impl Stream {
    /// Queues a copy between two buffers or views that have equally many elements.
    ///
    /// If both are on the stream's device, a kernel makes the copy. Otherwise the elements pass
    /// through the host, which sets aside memory for all of them now.
    #[track_caller]
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'b, T>>,
    ) -> Result<Signal<()>, Error> {
        Ok(self.add(queue_copy(self, from.into(), to.into())?))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Queues a copy from the host to a buffer or a view that has as many elements.
    ///
    /// ```
    /// let device = offsim::Runtime::new()?.device(0)?;
    /// let (stream, mut buffer) = (device.stream()?, device.buffer(3)?);
    /// let (values, mut sorted) = ([3, 1, 2], [0; 3]);
    /// offsim::scope(|scope| {
    ///     scope.upload(&stream, &values, &mut buffer)?;
    ///     scope.offload(&stream, (&mut buffer,), |values| values.sort())?;
    ///     scope.download(&stream, &buffer, &mut sorted)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(sorted, [1, 2, 3]);
    /// # Ok::<(), offsim::Error>(())
    /// ```
    #[track_caller]
    pub fn upload<'a, T: Pod>(
        &'scope self,
        stream: &Stream,
        from: &'scope [T],
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<Signal<()>, Error> {
        let transfer = Transfer::upload(from, to.into().part)?;
        // SAFETY: `from` is `Pod` and is borrowed for `'scope`, and the scope waits for the copy
        // before that ends.
        Ok(self.add(stream, unsafe { queue(stream, &[transfer], ()) }?))
    }

    /// Queues a copy from a buffer or a view to as many elements on the host.
    #[track_caller]
    pub fn download<'a, T: Pod>(
        &'scope self,
        stream: &Stream,
        from: impl Into<View<'a, T>>,
        to: &'scope mut [T],
    ) -> Result<Signal<()>, Error> {
        let transfer = Transfer::download(from.into().part, to)?;
        // SAFETY: `to` is `Pod` and is borrowed mutably for `'scope`, and the scope waits for the
        // copy before that ends.
        Ok(self.add(stream, unsafe { queue(stream, &[transfer], ()) }?))
    }

    /// Does as [`Stream::copy`], for a copy that the scope waits for.
    #[track_caller]
    pub fn copy<'a, 'b, T: Pod>(
        &'scope self,
        stream: &Stream,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'b, T>>,
    ) -> Result<Signal<()>, Error> {
        Ok(self.add(stream, queue_copy(stream, from.into(), to.into())?))
    }
}

#[track_caller]
fn queue_copy<T: Pod>(
    stream: &Stream,
    from: View<'_, T>,
    to: ViewMut<'_, T>,
) -> Result<Signal<()>, Error> {
    check_lengths(from.len(), to.len())?;
    if [from.part, to.part].iter().all(|part| part.device().is(stream.device())) {
        // SAFETY: views borrow none of the host's memory.
        unsafe { stream.launch(Location::caller(), launch((from, to), copy_kernel)) }
    } else {
        queue_relay(stream, from.part, to.part)
    }
}
