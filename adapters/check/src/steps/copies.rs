//! The two edges of a copy.

use offsim_domain::check::Deed;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{DeviceAddr, HostAddr};
use offsim_linux::stack::Stack;
use offsim_ports::observer::Origin;

use super::origin::operation_of;
use crate::checker::Checker;
use crate::detectors::coherence::Transfer;
use crate::detectors::crashes::RunningCopy;
use crate::detectors::lifetimes;
use crate::memory::{addresses, protection};
use crate::model::Place;

impl Checker {
    pub(super) fn begin_copy(
        &self,
        origin: Origin<'_>,
        item: usize,
        way: Way,
        section: &Section<HostAddr>,
        address: DeviceAddr,
    ) {
        let (device, operation, host) = (origin.device, operation_of(origin), section.extent());
        self.detect(|state| {
            protection::lift_all();
            let directive = operation.directive.clone();
            state.running_copies.push(RunningCopy { device, operation, item, host });
            let buffer = state.buffer_at(device, address);
            let deed = if way == Way::ToDevice { Deed::Sent } else { Deed::Fetched };
            buffer.as_ref().inspect(|buffer| buffer.note(deed, Place::Directive(&directive)));
            let mapping = buffer.as_ref().filter(|it| it.on_host(address) == Some(section.start()));
            let freed =
                mapping.and_then(|buffer| lifetimes::use_of_freed(buffer, &addresses(host)));
            let coherence = state.coherence.as_mut()?;
            if way == Way::ToDevice && mapping.is_none() {
                coherence.around_kernel(device, &[]);
            }
            let stale = coherence.before_copy(Transfer { way, section, mapping }, self.is_strict);
            let mut draft = freed.or_else(|| Some(state.complete(stale?)))?;
            draft.finding.during = Some(directive);
            Some(draft)
        });
    }

    pub(super) fn end_copy(
        &self,
        device: u32,
        way: Way,
        section: &Section<HostAddr>,
        on_device: &Section<DeviceAddr>,
    ) {
        let (address, written) = (on_device.start(), addresses(on_device.extent()));
        let changed = self.with_state(|state| {
            let is_this = |it: &RunningCopy| (it.device, it.host) == (device, section.extent());
            if let Some(position) = state.running_copies.iter().position(is_this) {
                state.running_copies.swap_remove(position);
            }
            let buffer = state.buffer_at(device, address);
            let mapping = buffer.as_ref().filter(|it| it.on_host(address) == Some(section.start()));
            if let Some(buffer) = mapping.filter(|it| it.span.len() == section.shape().bytes()) {
                buffer.note_whole_copy();
            }
            let coherence = state.coherence.as_mut()?;
            // Other bytes than the mapping's own change the device's copy as a kernel would.
            let is_like_kernel = way == Way::ToDevice && mapping.is_none();
            if is_like_kernel {
                coherence.around_kernel(device, &[]);
                if let Some(view) = buffer.as_ref().and_then(|buffer| buffer.view.as_ref()) {
                    coherence.copied_to_device(view, section, on_device);
                }
            }
            coherence.after_copy(Transfer { way, section, mapping });
            if let Some(buffer) =
                buffer.as_ref().filter(|_| way == Way::ToHost && mapping.is_none())
            {
                coherence.copied_to_host(buffer, on_device, section);
            }
            buffer.filter(|buffer| is_like_kernel && buffer.host.is_some())
        });
        if let Some(buffer) = changed.flatten() {
            let stack = Stack::of_caller().map(Box::new);
            self.with_state(|_| buffer.history().routine_write = stack.map(|it| (written, it)));
        }
    }
}
