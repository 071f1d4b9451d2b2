//! OpenACC's routines that pair the host's memory with the device's by hand.

use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span, openmp};
use offsim_ports::CoiPort;
use offsim_ports::observer::Step;

use crate::{Device, Error};

impl<P: CoiPort> Device<P> {
    /// `acc_is_present`: whether one mapping has all of `host`.
    pub fn has_all_of(&self, host: Span<HostAddr>) -> Result<bool, Error> {
        Ok(self.consult_table(|planning| openmp::locate_all(planning, host))?.is_some())
    }

    /// `acc_hostptr`: the host's byte of which the device has a copy at `address`.
    pub fn host_address(&self, address: DeviceAddr) -> Result<Option<HostAddr>, Error> {
        let found = self.mapping_in(Span::new(address, ByteLen::new(1))?)?;
        Ok(found.map(|(host, start)| host.start().wrapping_offset(address.offset_from(start))))
    }

    /// `acc_free`, which refuses memory that a mapping still uses.
    pub fn free_unmapped(&self, address: DeviceAddr) -> Result<(), Error> {
        let allocation = self.allocations()?.into_iter().find(|it| it.start() == address);
        self.check_unmapped(allocation.ok_or(Error::NotAllocated(address))?)?;
        self.free(address)
    }

    /// `acc_map_data`: makes the memory at `address` the copy of `host`. Neither may be mapped.
    pub fn map_data(&self, host: Span<HostAddr>, address: DeviceAddr) -> Result<(), Error> {
        let memory = Span::new(address, host.len())?;
        Span::new(HostAddr::new(address.get()), host.len())?.check_not_null()?;
        if host.check_not_null()?.is_empty() {
            return Err(MapError::ZeroLength.into());
        }
        self.check_unmapped(memory)?;
        self.announced(|| Step::Associate { host, address }, || self.associate(host, address))
    }

    /// `acc_unmap_data`: ends what [`map_data`](Self::map_data) began at `host`.
    pub fn unmap_data(&self, host: HostAddr) -> Result<(), Error> {
        let address = self.locate(host)?.filter(|_| !self.is_global(host));
        let address = address.ok_or(MapError::NotAssociated(host))?;
        self.announced(|| Step::Disassociate { host, address }, || self.disassociate(host))
    }

    /// What `acc_shutdown` does to the device's data: every mapping ends, with no copies, and every
    /// allocation is freed. Declared globals stay as they are.
    pub fn discard_data(&self) -> Result<(), Error> {
        // SAFETY: the plan has no copies and no kernel.
        unsafe { self.execute(&self.notifier(None), openmp::unmap_all) }?;
        for (entry, _) in self.mappings()? {
            if !self.is_global(entry.host.start()) {
                self.unmap_data(entry.host.start())?;
            }
        }
        self.allocations()?.into_iter().try_for_each(|it| self.free(it.start()))
    }

    fn check_unmapped(&self, memory: Span<DeviceAddr>) -> Result<(), Error> {
        let found = self.mapping_in(memory)?;
        found.map_or(Ok(()), |(host, device)| Err(Error::StillMapped { device, host }))
    }

    /// A mapping whose copy has some of `memory`: its range on the host, and the copy's address.
    fn mapping_in(
        &self,
        memory: Span<DeviceAddr>,
    ) -> Result<Option<(Span<HostAddr>, DeviceAddr)>, Error> {
        let mut mappings = self.mappings()?.into_iter().map(|(entry, start)| (entry.host, start));
        Ok(mappings.find(|&(host, start)| {
            Span::new(start, host.len()).is_ok_and(|copy| !copy.intersection(memory).is_empty())
        }))
    }
}
