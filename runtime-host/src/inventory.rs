//! What a device holds, for those who look at it from outside. None of it is an operation.

use offsim_domain::section::Section;
use offsim_domain::table::Entry;
use offsim_domain::{DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiPort, EngineInfo};

use crate::{Device, Error};

impl<P: CoiPort> Device<P> {
    /// Describes the device.
    pub fn info(&self) -> Result<EngineInfo, Error> {
        Ok(self.port.engine_info(&self.port.engine(self.engine)?)?)
    }

    /// Whether the device runs in the host's process, and can reach all of its memory.
    #[inline]
    pub fn is_unified(&self) -> bool {
        self.port.is_unified(&self.process)
    }

    /// Each host range that has a copy, with the copy's address, in order.
    pub fn mappings(&self) -> Result<Vec<(Entry, DeviceAddr)>, Error> {
        self.check()?;
        let mappings = self.mappings.lock();
        let with_address =
            |entry: Entry| Some((entry, self.port.buffer_address(mappings.buffer(entry.id)?)));
        Ok(mappings.table.entries().filter_map(with_address).collect())
    }

    /// Gives each mapping that holds one of these ranges its [label](Entry::label).
    pub fn label(&self, labels: impl IntoIterator<Item = (Span<HostAddr>, HostAddr)>) {
        let mut mappings = self.mappings.lock();
        labels.into_iter().for_each(|(host, label)| mappings.table.label(host, label));
    }

    /// The memory that the user has allocated explicitly, in order.
    pub fn allocations(&self) -> Result<Vec<Span<DeviceAddr>>, Error> {
        self.check()?;
        let allocations = self.allocations.lock();
        allocations.iter().map(|(&start, &(len, _))| Ok(Span::new(start, len)?)).collect()
    }

    /// The bytes of `memory` as they are now.
    pub fn peek(&self, memory: Span<DeviceAddr>) -> Result<Vec<u8>, Error> {
        let Self { port, process, .. } = self;
        let mut bytes = vec![0; memory.len().as_usize()];
        let from = Section::from(Span::new(Offset::default(), memory.len())?);
        let buffer = port.wrap_memory(process, memory)?;
        // SAFETY: `bytes` is left alone until the wait is over.
        let read =
            unsafe { port.read(process, &buffer, &from, &Span::of_mut(&mut *bytes).into(), &[]) };
        let outcome = read.and_then(|event| port.wait(process, &event));
        port.destroy_buffer(process, buffer);
        Ok(outcome.map(|()| bytes)?)
    }
}
