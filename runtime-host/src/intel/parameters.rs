//! Offloads of kernels that take their variables as parameters, as those of the Rust API do.

use std::sync::Arc;

use offsim_domain::DeviceAddr;
use offsim_domain::intel::{self, Parameter};
use offsim_domain::operation::Operation;
use offsim_domain::plan::Layout;
use offsim_ports::CoiPort;

use crate::device::{Issued, Workspace};
use crate::reservation::Reserved;
use crate::{Device, Error, Signal, Stream, Traffic};

/// One parameter that moves to or from a device, with no kernel.
#[derive(Debug)]
pub struct Transfer<'a, P: CoiPort> {
    /// The device that has the parameter's memory.
    pub device: &'a Arc<Device<P>>,
    /// The description for that device's observers.
    pub operation: Option<Arc<Operation>>,
    /// What moves.
    pub parameter: Parameter<'a>,
}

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

    /// Allocates the memory for a [`Parameter::Target`]. Its size is above zero.
    #[expect(clippy::missing_panics_doc, reason = "the planner always asks for the address")]
    pub fn allocate_target(
        &self,
        operation: Option<&Arc<Operation>>,
        layout: Layout,
    ) -> Result<DeviceAddr, Error> {
        let notifier = self.notifier(operation);
        let allocate = |Workspace { execution, pipeline, .. }: &mut Workspace<P>| {
            // SAFETY: the plan names no memory of the host's, and has no kernel.
            unsafe {
                self.executor.execute(&notifier, execution, pipeline, |planning| {
                    intel::allocate_target(planning, layout)
                })
            }?;
            Ok(execution.answers().next().expect("the plan asks for the address").1)
        };
        notifier.around_operation(|| self.with_workspace(allocate))
    }

    /// # Safety
    /// The parameters that are passed by value are readable.
    unsafe fn issue_call(
        &self,
        operation: Option<&Arc<Operation>>,
        entry: Option<u64>,
        parameters: &[Parameter<'_>],
    ) -> Result<Issued<P>, Error> {
        // SAFETY: issuing reads only the parameters that are passed by value.
        self.notifier(operation).around_operation(|| unsafe {
            self.issue(operation, |planning| intel::call(planning, entry, parameters))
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
        // SAFETY: the parameters that are passed by value are readable now.
        let issued = unsafe { device.issue_call(operation, entry, parameters) }?;
        // SAFETY: the plan's entry is sound, and its other parameters last until `signal` fires.
        unsafe { self.push(issued, reserved, &signal) };
        Ok(signal)
    }

    /// Queues transfers, which may be on any devices, as one job. They run in order, and the first
    /// failure cancels the rest.
    ///
    /// # Safety
    /// Each parameter stays valid for its direction until the signal has fired.
    pub unsafe fn transfer(&self, transfers: &[Transfer<'_, P>]) -> Result<Signal, Error> {
        self.device().check_owner()?;
        let mut all = Vec::with_capacity(transfers.len());
        for &Transfer { device, ref operation, parameter } in transfers {
            // SAFETY: the parameter is valid from now on.
            match unsafe { device.issue_call(operation.as_ref(), None, &[parameter]) } {
                Ok(issued) => all.push((Arc::clone(device), issued)),
                Err(error) => {
                    for (device, issued) in all {
                        drop(device.cancel(issued, error.clone()));
                    }
                    return Err(error);
                }
            }
        }
        // SAFETY: the plans have no kernel, and their parameters last until the signal fires.
        Ok(unsafe { self.push_transfers(all) })
    }
}
