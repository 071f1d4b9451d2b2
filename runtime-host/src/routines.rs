//! OpenMP's device memory routines.

use offsim_domain::openmp;
use offsim_domain::plan::{Layout, Way};
use offsim_domain::section::Section;
use offsim_domain::table::Planning;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, PlanError, Span};
use offsim_ports::{CoiError, CoiPort};

use crate::lane::Lane;
use crate::{Device, Error};

impl<P: CoiPort> Device<P> {
    /// Allocates memory that no host range is associated with. `len` is above zero.
    pub fn allocate(&self, len: ByteLen) -> Result<DeviceAddr, Error> {
        self.allocate_with(len, || self.port.create_buffer(&self.process, Layout::new(len)))
    }

    /// As [`allocate`](Self::allocate), but the host may use the address too.
    pub fn allocate_shared(&self, len: ByteLen) -> Result<DeviceAddr, Error> {
        self.allocate_with(len, || self.port.create_shared_buffer(&self.process, len))
    }

    fn allocate_with(
        &self,
        len: ByteLen,
        create: impl FnOnce() -> Result<P::Buffer, CoiError>,
    ) -> Result<DeviceAddr, Error> {
        let buffer = self.allocate_as_step(None, None, len, false, create)?;
        let address = self.port.buffer_address(&buffer);
        self.allocations.lock().insert(address, (len, buffer));
        Ok(address)
    }

    /// Frees what [`allocate`](Self::allocate) or [`allocate_shared`](Self::allocate_shared) gave.
    pub fn free(&self, address: DeviceAddr) -> Result<(), Error> {
        self.check()?;
        let buffer = self.allocations.lock().remove(&address);
        self.release_as_step(buffer.ok_or(Error::NotAllocated(address))?.1);
        Ok(())
    }

    /// Copies between two sections of one size, whether or not they are mapped.
    ///
    /// # Safety
    /// `host` is readable, or writable if it is the destination. No kernel is using `device`.
    pub unsafe fn copy(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: &Section<DeviceAddr>,
    ) -> Result<(), Error> {
        self.check()?;
        self.check_within_allocation(device.extent())?;
        let planner = |planning: &mut Planning<'_>| openmp::copy(planning, way, host, device);
        // SAFETY: the plan names only those sections.
        self.in_lane(|lane| unsafe { self.execute(&mut lane.runner, planner) })
    }

    /// Refuses a range that starts in an explicit allocation and runs past its end.
    fn check_within_allocation(&self, range: Span<DeviceAddr>) -> Result<(), Error> {
        let allocations = self.allocations.lock();
        let Some((&start, &(len, _))) = allocations.range(..=range.start()).next_back() else {
            return Ok(());
        };
        let allocation = Span::new(start, len)?;
        if range.start() < allocation.end() && !allocation.contains(range) {
            return Err(Error::PastAllocation { range, allocation });
        }
        Ok(())
    }

    /// Makes the memory at `device` the copy of `host`, until [`disassociate`](Self::disassociate).
    /// Doing the same again is no error.
    pub fn associate(&self, host: Span<HostAddr>, device: DeviceAddr) -> Result<(), Error> {
        match self.ask(|planning| openmp::associate(planning, host, device))? {
            Some(other) if other != device => Err(MapError::AlreadyMapped(host).into()),
            _ => Ok(()),
        }
    }

    /// Ends the explicit association that starts at `host`.
    pub fn disassociate(&self, host: HostAddr) -> Result<(), Error> {
        self.ask(|planning| openmp::disassociate(planning, host)).map(drop)
    }

    /// The device address of the byte at `host`, if it is mapped.
    pub fn locate(&self, host: HostAddr) -> Result<Option<DeviceAddr>, Error> {
        self.ask(|planning| openmp::locate(planning, host))
    }

    /// Carries out a plan that has neither copies nor a call, and returns its answer. It moves no
    /// bytes and allocates none, so it has no steps.
    pub(crate) fn ask(
        &self,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<Option<DeviceAddr>, Error> {
        self.in_lane(|Lane { runner, .. }| {
            // SAFETY: such a plan touches no memory.
            unsafe { self.execute_with(None, false, runner, planner) }?;
            let answer = runner.execution.plan.answers().first();
            Ok(answer.map(|(_, word)| DeviceAddr::new(word.resolve(&runner.execution.addresses))))
        })
    }
}
