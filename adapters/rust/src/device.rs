//! Offloading to one device.

use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;
use offsim_backend::Port;
use offsim_domain::Span;
use offsim_domain::intel::Parameter;
use offsim_runtime_host::intel::describe_parameters;

use crate::kernel::describe;
use crate::traffic::Counters;
use crate::{Arguments, Capabilities, Error, Traffic};

/// A running device. Clones refer to the same device, and any number of threads may offload at
/// once.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) inner: Arc<offsim_runtime_host::Device<Port>>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) capabilities: Capabilities,
}

impl Device {
    /// The device's number in its runtime.
    pub fn index(&self) -> u32 {
        self.inner.index()
    }

    /// Moves `arguments`, a tuple, to the device, runs `kernel` there, brings the results back and
    /// returns the kernel's value. If the offload is refused, or the kernel fails, the host's data
    /// is unchanged.
    #[track_caller]
    pub fn offload<A: Arguments, R: Pod>(
        &self,
        arguments: A,
        kernel: A::Kernel<R>,
    ) -> Result<R, Error> {
        let (place, mut result) = (Location::caller(), R::zeroed());
        let moved = describe(
            self.observed_at(place),
            arguments,
            kernel,
            Span::of_mut(&mut result),
            |operation, entry, vars| {
                // SAFETY: `describe` pairs these variables with the entry for their types. They are
                // `result` and what `arguments` borrows, all of which outlive this blocking call.
                unsafe { self.inner.offload(operation, Some(entry), vars) }
            },
        );
        let (moved, overhead) = moved.map_err(|error| error.in_offload(place))?;
        self.counters.add(moved, overhead);
        Ok(result)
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
    pub(crate) fn observed_at<'a>(&self, place: &'a Location<'a>) -> Option<&'a Location<'a>> {
        self.inner.is_observed().then_some(place)
    }

    /// Moves, allocates or frees one variable.
    ///
    /// # Safety
    /// The host's bytes in `var` must be readable if they move in, and writable with any values if
    /// they move out.
    pub(crate) unsafe fn transfer(
        &self,
        place: &'static Location<'static>,
        var: Parameter<'_>,
    ) -> Result<(), Error> {
        let name = |_| Some("a resident".into());
        let operation = self
            .observed_at(place)
            .map(|place| Arc::new(describe_parameters(place.into(), &[var], name)));
        // SAFETY: no entry runs, and our caller keeps the variable's bytes valid for their
        // direction until this blocking call returns.
        let moved = unsafe { self.inner.offload(operation.as_ref(), None, &[var]) };
        self.counters.add(moved.map_err(|error| Error::from(&error).in_offload(place))?, 0);
        Ok(())
    }
}
