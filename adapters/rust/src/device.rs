//! Offloading to one device.

use std::panic::Location;
use std::sync::Arc;

use bytemuck::{Pod, bytes_of};
use offsim_backend::Port;
use offsim_check::Checker;
use offsim_domain::Span;
use offsim_domain::intel::Parameter;
use offsim_domain::operation::Operation;
use offsim_runtime_host::intel::describe_parameters;

use crate::kernel::{Launch, launch};
use crate::traffic::Counters;
use crate::uses::Access;
use crate::value::Returns;
use crate::{Arguments, Capabilities, Error, IntoArguments, Traffic};

/// A running device. Clones refer to the same device, and any number of threads may offload at
/// once.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) inner: Arc<offsim_runtime_host::Device<Port>>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) capabilities: Capabilities,
    pub(crate) checker: Option<Arc<Checker>>,
}

impl Device {
    /// The device's number in its runtime.
    pub fn index(&self) -> u32 {
        self.inner.index()
    }

    /// Moves `arguments`, a tuple, to the device, runs `kernel` there, brings the results back and
    /// returns the kernel's value. If the offload is refused, or the kernel fails, the host's data
    /// is unchanged.
    ///
    /// If a queued offload is still using one of the buffers or residents, and either of the two
    /// writes it, this one waits for that one.
    ///
    /// # Reading the signature
    /// `arguments` is a tuple of the things in the [crate's table](crate), and `kernel` is a function
    /// with a parameter for each. The bound on `Call` says only that the kernel's result `R` is a
    /// [`Value`](trait@crate::Value). The compiler infers all of it. A function that passes an
    /// offload on can say the same more simply:
    ///
    /// ```
    /// use offsim::{Arguments, Device, Error, IntoArguments, Value};
    ///
    /// fn run<A: Arguments, R: Value<M>, M>(
    ///     device: &Device,
    ///     arguments: impl IntoArguments<A>,
    ///     kernel: A::Kernel<R>,
    /// ) -> Result<R, Error> {
    ///     device.offload(arguments, kernel)
    /// }
    /// ```
    #[track_caller]
    pub fn offload<A: Arguments, R>(
        &self,
        arguments: impl IntoArguments<A, Call: Returns<R, impl Sized>>,
        kernel: A::Kernel<R>,
    ) -> Result<R, Error> {
        let place = Location::caller();
        self.run(place, launch(arguments, kernel)).map_err(|error| error.in_offload(place))
    }

    #[inline]
    fn run<A: Arguments, R, E: Pod>(
        &self,
        place: &'static Location<'static>,
        launch: Launch<A, R, E>,
    ) -> Result<R, Error> {
        let (decode, mut result) = (launch.decode, E::zeroed());
        let span = Span::of_mut(&mut result);
        let (moved, overhead) =
            launch.describe(&self.inner, place, span, |operation, entry, vars| {
                vars.accesses.iter().try_for_each(|access| access.wait(&self.inner))?;
                // SAFETY: `describe` pairs these variables with the entry for their types. They are
                // `result` and what the arguments borrow, all of which outlive this blocking call. The
                // queued uses that conflict with them are over.
                unsafe { self.inner.offload(operation, Some(entry), &vars.list) }
            })?;
        self.counters.add(moved, overhead);
        Ok(decode(bytes_of(&result)))
    }

    /// The number of the device's hardware threads.
    pub fn thread_count(&self) -> u32 {
        self.inner.thread_count()
    }

    /// What has moved to and from this device so far.
    pub fn traffic(&self) -> Traffic {
        self.counters.read()
    }

    /// Whether both handles refer to one device.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }

    /// Describes a transfer of the variable called `name`, if an observer is watching.
    pub(crate) fn describe_transfer(
        &self,
        place: &'static Location<'static>,
        name: &str,
        var: Parameter<'_>,
    ) -> Option<Operation> {
        let describe = || describe_parameters(place.into(), &[var], |_| Some(name.into()));
        self.inner.is_observed().then(describe)
    }

    /// Moves, allocates or frees one variable, once the uses that conflict with `access` are over.
    ///
    /// # Safety
    /// The host's bytes in `var` must be readable if they move in, and writable with any values if
    /// they move out. If bytes move to or from memory that the device has already, `access` must
    /// cover them.
    pub(crate) unsafe fn transfer(
        &self,
        operation: Option<Operation>,
        var: Parameter<'_>,
        access: Option<&Access<'_>>,
    ) -> Result<(), Error> {
        access.iter().try_for_each(|access| access.wait(&self.inner))?;
        // SAFETY: no entry runs, and our caller keeps the variable's bytes valid for their
        // direction until this blocking call returns.
        let moved = unsafe { self.inner.offload(operation.map(Arc::new).as_ref(), None, &[var]) }?;
        self.counters.add(moved, 0);
        Ok(())
    }
}
