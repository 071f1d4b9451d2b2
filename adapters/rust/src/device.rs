//! Offloading to one device.

use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;
use offsim_domain::Span;
use offsim_domain::intel::Parameter;
use offsim_liboffload_shared::backend::Backend;
use offsim_runtime_host::intel::describe_parameters;

use crate::kernel::describe;
use crate::traffic::Counters;
use crate::{Arguments, Error, Resident, Stream, Traffic};

/// A running device. Clones name the same one, and any number of threads may offload at once.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) inner: Arc<offsim_runtime_host::Device<Backend>>,
    pub(crate) counters: Arc<Counters>,
}

impl Device {
    /// The device's number in its runtime.
    pub fn index(&self) -> u32 {
        self.inner.index()
    }

    /// Moves `arguments`, a tuple, to the device, runs `kernel` there, brings the results back and
    /// returns the kernel's value. If it is refused, or the kernel fails, the host's data is as it
    /// was.
    #[track_caller]
    pub fn offload<A: Arguments, R: Pod>(
        &self,
        arguments: A,
        kernel: A::Kernel<R>,
    ) -> Result<R, Error> {
        let (place, mut result) = (Location::caller(), R::zeroed());
        let moved = describe(
            self.watched_at(place),
            arguments,
            kernel,
            Span::of_mut(&mut result),
            |operation, entry, vars| {
                // SAFETY: the entry is the one for these variables, which are borrowed for the call.
                unsafe { self.inner.offload(operation, Some(entry), vars) }
            },
        );
        let (moved, overhead) = moved.map_err(|error| error.in_offload(place))?;
        self.counters.add(moved, overhead);
        Ok(result)
    }

    /// Copies `data` to the device, where it stays from one offload to the next.
    #[track_caller]
    pub fn resident<T: Pod>(&self, data: &[T]) -> Result<Resident<T>, Error> {
        Resident::new(self.clone(), data.to_vec())
    }

    /// Makes a stream whose kernels may use any of the device's hardware threads.
    pub fn stream(&self) -> Result<Stream, Error> {
        Stream::new(self, None)
    }

    /// Makes a stream whose kernels, and the threads that they start, are confined to `count` of
    /// the device's hardware threads. They are those that the fewest other streams have. A thread
    /// pool that such a kernel starts stays confined, even for later kernels on other streams.
    pub fn stream_on_threads(&self, count: u32) -> Result<Stream, Error> {
        Stream::new(self, Some(count))
    }

    /// The number of the device's hardware threads.
    pub fn thread_count(&self) -> u32 {
        self.inner.thread_count()
    }

    /// What has moved to and from this device so far.
    pub fn traffic(&self) -> Traffic {
        self.counters.read()
    }

    #[inline]
    pub(crate) fn watched_at<'a>(&self, place: &'a Location<'a>) -> Option<&'a Location<'a>> {
        self.inner.is_observed().then_some(place)
    }

    /// Moves, allocates or frees one variable.
    ///
    /// # Safety
    /// The variable is valid for its direction.
    pub(crate) unsafe fn transfer(
        &self,
        place: &'static Location<'static>,
        var: Parameter<'_>,
    ) -> Result<(), Error> {
        let name = |_| Some("a resident".into());
        let operation = self
            .watched_at(place)
            .map(|place| Arc::new(describe_parameters(place.into(), &[var], name)));
        // SAFETY: the conditions are the caller's.
        let moved = unsafe { self.inner.offload(operation.as_ref(), None, &[var]) };
        self.counters.add(moved.map_err(|error| Error::from(&error).in_offload(place))?, 0);
        Ok(())
    }
}
