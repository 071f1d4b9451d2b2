//! `crash`: a kernel, or a map's copy, that dies for a reason which no other kind explains.

use std::sync::Arc;

use offsim_domain::check::{Crash, Kind, Touch};
use offsim_domain::operation::Operation;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::mapping::PAGE;

use crate::draft::Draft;

/// Below this, an address is taken for a null pointer with an index or a member's offset.
const NEAR_NULL: u64 = 16 * PAGE;

/// The finding for a kernel that has died of `signal`, by touching `bytes` unless those are empty.
pub(crate) fn of_kernel(
    device: u32,
    signal: i32,
    is_stack_overflow: bool,
    bytes: Span<DeviceAddr>,
) -> Draft {
    let is_null = !bytes.is_empty() && bytes.start().get() < NEAR_NULL;
    let mut draft = Draft::new(Kind::Crash, device);
    draft.finding.crash = Some(Crash { signal, is_null, is_stack_overflow });
    draft
}

/// A copy between the host and a device that has begun and not ended.
#[derive(Debug)]
pub(crate) struct RunningCopy {
    pub(crate) device: u32,
    pub(crate) operation: Arc<Operation>,
    /// The first item that needs the copy's buffer.
    pub(crate) item: usize,
    /// The host's bytes from the first that is copied to the last.
    pub(crate) host: Span<HostAddr>,
}

impl RunningCopy {
    /// The finding for a fault at the host's `address`, if this copy has made it.
    pub(crate) fn fault(&self, signal: i32, address: HostAddr, is_write: bool) -> Option<Draft> {
        (self.host.start()..self.host.end()).contains(&address).then_some(())?;
        let item =
            self.operation.items.get(self.operation.copied_item(self.item, self.host.start()));
        let mut draft =
            Draft { module: self.operation.module, ..Draft::new(Kind::Crash, self.device) };
        // A copy may go in any order, so where it faults first within a page says nothing.
        let first_bad = HostAddr::new(address.get() / PAGE * PAGE).max(self.host.start());
        let offset = |at| item.and_then(|item| item.offset_of(at));
        let finding = &mut draft.finding;
        finding.variable = item.and_then(|item| item.variable.clone());
        finding.offset = offset(first_bad);
        finding.extent = offset(self.host.start()).zip(offset(self.host.end())).map(|(a, b)| a..b);
        finding.touch = Some(Touch { is_write, is_on_host: true });
        finding.during = Some(self.operation.directive.clone());
        finding.crash = Some(Crash { signal, is_null: false, is_stack_overflow: false });
        Some(draft)
    }
}
