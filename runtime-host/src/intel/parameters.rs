//! Offloads of kernels that take their variables as parameters, as those of the Rust API do.

use std::sync::Arc;

use offsim_domain::intel::{self, Parameter};
use offsim_domain::operation::Operation;
use offsim_ports::CoiPort;

use crate::reservation::Reserved;
use crate::{Device, Error, Signal, Stream, Traffic};

impl<P: CoiPort> Device<P> {
    /// Runs the sink's `entry` on `parameters`. With no entry, it only moves them.
    ///
    /// # Safety
    /// Each parameter is valid for its direction, and the entry is sound to run on them.
    #[inline]
    pub unsafe fn offload(
        &self,
        operation: Option<&Arc<Operation>>,
        entry: Option<u64>,
        parameters: &[Parameter<'_>],
    ) -> Result<Traffic, Error> {
        let (_reserved, notifier) = (self.reserve_for(entry)?, self.notifier(operation));
        // SAFETY: the plan names only the parameters, each in its direction, and the entry.
        notifier.around_operation(|| unsafe {
            self.execute(&notifier, |planning| intel::call(planning, entry, parameters))
        })
    }

    /// Only kernels reserve the device, so that a refusal cannot keep memory from being freed.
    #[inline]
    fn reserve_for(&self, entry: Option<u64>) -> Result<Option<Reserved>, Error> {
        entry.map_or(Ok(None), |_| self.reserve(true))
    }
}

impl<P: CoiPort> Stream<P> {
    /// Queues an offload of the sink's `entry`, or with no entry a transfer. Its `alloc_if` and
    /// `free_if` take effect now, whatever becomes of it later.
    ///
    /// # Safety
    /// The entry is sound to run on the parameters. Those that are passed by value are readable
    /// now, and all others stay valid for their directions until the signal has fired.
    pub unsafe fn offload(
        &self,
        operation: Option<&Arc<Operation>>,
        entry: Option<u64>,
        parameters: &[Parameter<'_>],
    ) -> Result<Signal, Error> {
        let (device, signal) = (self.device(), Signal::new());
        let reserved = device.reserve_for(entry)?;
        // SAFETY: issuing reads only the parameters that are passed by value.
        let issued = device.notifier(operation).around_operation(|| unsafe {
            device.issue(operation, |planning| intel::call(planning, entry, parameters))
        })?;
        // SAFETY: the plan's entry is sound, and its other parameters last until `signal` fires.
        unsafe { self.push(issued, reserved, &signal) };
        Ok(signal)
    }
}
