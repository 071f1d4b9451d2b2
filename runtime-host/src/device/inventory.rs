//! Questions about what a device holds. They change nothing, and the observers are not told.

use offsim_domain::section::Section;
use offsim_domain::table::Entry;
use offsim_domain::{DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiPort, EngineInfo, query};

use super::Device;
use crate::Error;
use crate::executor::Process;

impl<P: CoiPort> Device<P> {
    /// The backend's description of the device.
    pub fn info(&self) -> Result<EngineInfo, Error> {
        let port = &self.process().port;
        Ok(port.engine_info(&port.engine(self.backend_index)?)?)
    }

    /// Whether the device runs in the host's process, and so can reach all of the host's memory.
    #[inline]
    pub fn is_unified(&self) -> bool {
        query::is_unified(&*self.process().port, &self.process().handle)
    }

    /// Whether the backend has unified devices at all.
    pub(crate) fn could_be_unified(&self) -> bool {
        self.process().port.extensions().unified_memory.is_some()
    }

    /// The number of host ranges that have a copy on the device.
    pub fn mapping_count(&self) -> usize {
        self.executor.mappings.lock().table.len()
    }

    /// Each host range that has a copy on the device, with the copy's address, in address order.
    pub fn mappings(&self) -> Result<Vec<(Entry, DeviceAddr)>, Error> {
        self.process().check()?;
        let (mappings, port) = (self.executor.mappings.lock(), &self.process().port);
        let with_address =
            |entry: Entry| Some((entry, port.buffer_address(mappings.buffer(entry.id)?)));
        Ok(mappings.table.entries().filter_map(with_address).collect())
    }

    /// Gives each mapping that holds one of these ranges its [label](Entry::label).
    pub fn label(&self, labels: impl IntoIterator<Item = (Span<HostAddr>, HostAddr)>) {
        let mut mappings = self.executor.mappings.lock();
        labels.into_iter().for_each(|(host, label)| mappings.table.label(host, label));
    }

    /// The memory that the program has allocated with a routine, in address order.
    pub fn allocations(&self) -> Result<Vec<Span<DeviceAddr>>, Error> {
        self.process().check()?;
        let allocations = self.allocations.lock();
        allocations.iter().map(|(&start, &(len, _))| Ok(Span::new(start, len)?)).collect()
    }

    /// The bytes that `memory` holds now.
    pub fn peek(&self, memory: Span<DeviceAddr>) -> Result<Vec<u8>, Error> {
        let Process { port, handle, .. } = self.process();
        let mut bytes = vec![0; memory.len().as_usize()];
        let from = Section::from(Span::new(Offset::default(), memory.len())?);
        let buffer = port.wrap_memory(handle, memory)?;
        // SAFETY: `bytes` is ours, and is left alone until the wait is over.
        let read =
            unsafe { port.read(handle, &buffer, &from, &Span::of_mut(&mut *bytes).into(), &[]) };
        let outcome = read.and_then(|event| port.wait(handle, &event));
        port.destroy_buffer(handle, buffer);
        Ok(outcome.map(|()| bytes)?)
    }
}
