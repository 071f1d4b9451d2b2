//! Offloads of kernels that take their variables as parameters.

use offsim_domain::intel::{self, Parameter};
use offsim_domain::table::Planning;
use offsim_ports::CoiPort;

use crate::lane::Lane;
use crate::reservation::Reserved;
use crate::{Device, Error, Signal, Site, Stream, Traffic};

impl<P: CoiPort> Device<P> {
    /// Runs the sink's `entry` on `parameters`, or with no entry only moves them.
    ///
    /// # Safety
    /// Each parameter is valid for its direction, and the entry is sound to run on them.
    #[inline]
    pub unsafe fn offload(
        &self,
        site: Option<Site>,
        entry: Option<u64>,
        parameters: &[Parameter<'_>],
    ) -> Result<Traffic, Error> {
        let _reserved = self.reserve_for(entry)?;
        self.in_lane(|Lane { runner, .. }| {
            let planner = |planning: &mut Planning<'_>| intel::call(planning, entry, parameters);
            // SAFETY: the plan names only those parameters and that entry.
            unsafe { self.execute_at(site, runner, planner) }?;
            Ok(Traffic::of(&runner.execution.plan))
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
    /// `free_if` take effect now, whatever becomes of it.
    ///
    /// # Safety
    /// The entry is sound to run on the parameters. Those that go in by value are readable now.
    /// All others stay valid for their directions until the signal has fired.
    pub unsafe fn offload(
        &self,
        site: Option<Site>,
        entry: Option<u64>,
        parameters: &[Parameter<'_>],
    ) -> Result<Signal, Error> {
        let (device, signal) = (self.device(), Signal::new());
        let reserved = device.reserve_for(entry)?;
        // SAFETY: the conditions are the caller's.
        unsafe {
            let issued = device.issue(site, |planning| intel::call(planning, entry, parameters))?;
            self.push(issued, reserved, &signal);
        }
        Ok(signal)
    }
}
