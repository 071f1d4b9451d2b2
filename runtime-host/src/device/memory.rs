//! Allocating, copying and associating device memory, outside any directive.

use std::sync::Arc;

use offsim_domain::openmp;
use offsim_domain::operation::Operation;
use offsim_domain::plan::{Layout, Way};
use offsim_domain::section::Section;
use offsim_domain::table::Planning;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::observer::{Edge, Step};
use offsim_ports::{CoiError, CoiPort};

use super::{Device, Workspace};
use crate::Error;
use crate::executor::{Allocation, Planner};
use crate::observers::Notifier;

impl<P: CoiPort> Device<P> {
    /// Allocates memory that is the copy of no host range. `len` is above zero.
    pub fn allocate(&self, len: ByteLen) -> Result<DeviceAddr, Error> {
        self.allocate_with(len, |port, process| port.create_buffer(process, Layout::new(len)))
    }

    /// Allocates memory that the host and the device can both use, at the same address.
    pub fn allocate_shared(&self, len: ByteLen) -> Result<DeviceAddr, Error> {
        self.allocate_with(len, |port, process| port.create_shared_buffer(process, len))
    }

    fn allocate_with(
        &self,
        len: ByteLen,
        create: impl FnOnce(&P, &P::Process) -> Result<P::Buffer, CoiError>,
    ) -> Result<DeviceAddr, Error> {
        let allocation = Allocation { item: None, host: None, len, is_filled: false };
        let buffer = self.process().allocate(&self.notifier(None), allocation, create)?;
        let address = self.process().port.buffer_address(&buffer);
        self.allocations.lock().insert(address, (len, buffer));
        Ok(address)
    }

    /// Frees what [`allocate`](Self::allocate) or [`allocate_shared`](Self::allocate_shared) gave.
    pub fn free(&self, address: DeviceAddr) -> Result<(), Error> {
        self.process().check()?;
        let allocation = self.allocations.lock().remove(&address);
        let (_, buffer) = allocation.ok_or(Error::NotAllocated(address))?;
        self.process().release(&self.notifier(None), buffer);
        Ok(())
    }

    /// Copies between two sections of one size, whether or not they are mapped.
    ///
    /// # Safety
    /// `host` is readable, or writable if it is the destination. No kernel is using `device`.
    pub unsafe fn copy(
        &self,
        operation: Option<&Arc<Operation>>,
        way: Way,
        host: &Section<HostAddr>,
        device: &Section<DeviceAddr>,
    ) -> Result<(), Error> {
        self.process().check()?;
        self.check_within_allocation(device.extent())?;
        let planner = |planning: &mut Planning<'_>| openmp::copy(planning, way, host, device);
        // SAFETY: the plan has no kernel, and its one copy is between these two sections.
        unsafe { self.execute(&self.notifier(operation), planner) }.map(drop)
    }

    /// Refuses a range that starts in one of the program's allocations and runs past its end.
    pub(crate) fn check_within_allocation(&self, range: Span<DeviceAddr>) -> Result<(), Error> {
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
    /// Making the same association again is no error.
    pub fn associate(&self, host: Span<HostAddr>, device: DeviceAddr) -> Result<(), Error> {
        match self.consult_table(|planning| openmp::associate(planning, host, device))? {
            Some(other) if other != device => Err(MapError::AlreadyMapped(host).into()),
            _ => Ok(()),
        }
    }

    /// Ends the association that [`associate`](Self::associate) has made at `host`.
    pub fn disassociate(&self, host: HostAddr) -> Result<(), Error> {
        self.consult_table(|planning| openmp::disassociate(planning, host)).map(drop)
    }

    /// The device address of the byte at `host`, if that byte is mapped.
    pub fn locate(&self, host: HostAddr) -> Result<Option<DeviceAddr>, Error> {
        self.consult_table(|planning| openmp::locate(planning, host))
    }

    /// Runs `work` between the edges of `step`. The end is told even after a failure.
    pub(crate) fn announced<T>(
        &self,
        step: impl Fn() -> Step<'static>,
        work: impl FnOnce() -> T,
    ) -> T {
        let notifier = self.notifier(None);
        notifier.step(Edge::Begin, &step);
        let outcome = work();
        notifier.step(Edge::End, &step);
        outcome
    }

    /// Runs a planner that only reads or changes the association table, and returns its answer.
    /// Nothing is moved or allocated, so the observers are not told.
    pub(crate) fn consult_table(&self, planner: impl Planner) -> Result<Option<DeviceAddr>, Error> {
        let notifier = Notifier::silent(&self.shared.observers, self.index);
        self.with_workspace(|Workspace { execution, .. }| {
            self.executor.consult(&notifier, execution, planner)?;
            Ok(execution.answers().next().map(|(_, address)| address))
        })
    }
}
