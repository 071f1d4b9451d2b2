//! The findings that a directive's own sections give, before any kernel runs.

use std::sync::Arc;

use offsim_domain::check::Kind;
use offsim_domain::{Address, ByteLen, HostAddr, MapError, Span};

use offsim_ports::observer::Origin;

use crate::buffers::Buffer;
use crate::draft::Draft;
use crate::{Checker, Operation};

/// A finding that `operation` itself is at fault for, by naming `wanted`.
fn of_item(
    kind: Kind,
    device: u32,
    operation: &Operation,
    item: Option<usize>,
    wanted: Span<HostAddr>,
    extent: Option<Span<HostAddr>>,
) -> Draft {
    let item = item.and_then(|item| operation.items.get(item));
    let offsets = |span: Span<HostAddr>| {
        let lead = item.and_then(|item| item.offset_of(wanted.start())).unwrap_or(0);
        lead + span.start().offset_from(wanted.start())
            ..lead + span.end().offset_from(wanted.start())
    };
    let mut draft = Draft { module: operation.module, ..Draft::new(kind, device) };
    draft.finding.variable = item.and_then(|item| item.variable.clone());
    (draft.finding.wanted, draft.finding.extent) = (Some(offsets(wanted)), extent.map(offsets));
    draft.finding.during = Some(operation.directive.clone());
    draft
}

/// The finding for a plan that was refused, if the cause is one of ours.
pub(crate) fn refusal<'a>(
    device: u32,
    operation: &Operation,
    item: usize,
    cause: MapError,
    mut buffers: impl Iterator<Item = &'a Arc<Buffer>>,
) -> Option<Draft> {
    match cause {
        MapError::NotPresent(wanted) => {
            Some(of_item(Kind::NotPresent, device, operation, Some(item), wanted, None))
        }
        MapError::PartialOverlap { wanted, mapped } => {
            let mut draft =
                of_item(Kind::PartialOverlap, device, operation, Some(item), wanted, Some(mapped));
            let other = buffers.find(|buffer| buffer.host == Some(mapped));
            draft.finding.mapped = other.map(|buffer| buffer.made.directive.clone());
            Some(draft)
        }
        _ => None,
    }
}

impl Checker {
    /// The end of the host's object, if that comes before the end of `host`.
    pub(crate) fn early_end(&self, host: Span<HostAddr>) -> Option<HostAddr> {
        self.objects.early_end(self.marks()?, host)
    }

    /// It comes before the allocation, which a wild length may fail, and the copy, which may crash.
    pub(crate) fn measure(
        &self,
        Origin { device, operation }: Origin<'_>,
        item: Option<usize>,
        start: HostAddr,
        len: ByteLen,
    ) {
        let Ok(host) = Span::new(start, len) else { return };
        let extent = self
            .early_end(host)
            .and_then(|end| Span::new(start, ByteLen::new(end.get() - start.get())).ok());
        self.report(extent.map(|it| {
            of_item(
                Kind::OversizedSection,
                device,
                &crate::or_routine(operation),
                item,
                host,
                Some(it),
            )
        }));
    }
}
