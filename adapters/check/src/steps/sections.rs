//! Sections that are too long, or that the planner refuses.

use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::{Address, HostAddr, MapError, Span};
use offsim_ports::observer::{Origin, Refusal};

use super::origin::operation_of;
use crate::checker::Checker;
use crate::detectors::{lifetimes, sections};
use crate::memory::addresses;

impl Checker {
    /// Reports a section that runs past the host's object, and says whether this one does.
    pub(super) fn report_oversized(
        &self,
        origin: Origin<'_>,
        item: Option<usize>,
        bytes: Span<HostAddr>,
    ) -> bool {
        let Some(end) = self.early_end(&addresses(bytes)) else { return false };
        let section = sections::Section {
            device: origin.device,
            operation: &operation_of(origin),
            item,
            bytes,
        };
        self.report(section.oversized(HostAddr::new(end)));
        true
    }

    pub(super) fn explain_refusal(
        &self,
        origin: Origin<'_>,
        operation: &Operation,
        Refusal { item, cause }: Refusal,
    ) {
        let section =
            |bytes| sections::Section { device: origin.device, operation, item: Some(item), bytes };
        match cause {
            MapError::NotPresent(wanted) => _ = self.report(section(wanted).not_present()),
            MapError::PartialOverlap { wanted, mapped } => {
                // A section that is too long may cover its neighbour. The plan has made no buffer yet,
                // so that may be the earlier item.
                let is_earlier = |it: &Item| it.purpose == Purpose::Bytes(Some(mapped));
                let earlier = operation.items.iter().take(item).position(is_earlier);
                let is_explained = self.report_oversized(origin, Some(item), wanted)
                    || earlier.is_some_and(|it| self.report_oversized(origin, Some(it), mapped));
                self.detect(|state| {
                    let mut live = state.device(origin.device).buffers.live();
                    let buffer = live.find(|it| it.host == Some(mapped)).map(|it| &**it);
                    let freed =
                        buffer.and_then(|it| lifetimes::map_of_freed(it, operation, wanted));
                    freed.or_else(|| {
                        (!is_explained).then(|| section(wanted).partial_overlap(mapped, buffer))
                    })
                });
            }
            _ => return,
        }
        self.note_fatal_finding();
    }
}
