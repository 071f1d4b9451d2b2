//! Mappings that end too early or too late: `use-after-unmap`, `leak` and `freed-while-mapped`.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::{Deed, Kind};
use offsim_domain::openmp::Modifiers;
use offsim_domain::operation::{Operation, Purpose};
use offsim_domain::source::Verb;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::asan::WATCHED;
use offsim_linux::stack::Stack;

use crate::draft::Draft;
use crate::memory::{addresses, count, overlap};
use crate::model::{Buffer, Freed, Place};

/// Freed memory's copy is poisoned this many bytes at a time.
const STEP: u64 = 256 << 10;

/// The finding for a kernel's access to `at`, if `buffer` is released.
pub(crate) fn use_after_unmap(buffer: &Buffer, at: DeviceAddr) -> Option<Draft> {
    (!buffer.is_live()).then(|| buffer.draft(Kind::UseAfterUnmap, at))
}

/// The finding for a live buffer, if the program should have released it before it ends.
pub(crate) fn leak(buffer: &Buffer) -> Option<Draft> {
    let is_mapping = buffer.host.is_some()
        && buffer.creation.image.is_none()
        && buffer.first_item().is_none_or(|item| item.purpose != Purpose::Frame);
    is_mapping.then_some(())?;
    let (creator, start) = (&buffer.creation.operation.directive, buffer.span.start());
    let Some(holder) = buffer.history().holders.latest_besides(creator).cloned() else {
        let mut draft = buffer.draft(Kind::Leak, start);
        draft.finding.is_kept_from_copy = buffer.history().was_exit_kept_from_copy;
        return Some(draft);
    };
    let mut draft = buffer.draft_named_by(&holder.operation, holder.item, Kind::Leak, start);
    draft.finding.unmatched = Some(holder.operation.directive.clone());
    Some(draft)
}

/// Takes in that `item` of `operation` has left `buffer` with this many `references`. It is a finding
/// if the item maps memory that has taken the place of a freed block: nothing is then copied.
pub(crate) fn reference(
    buffer: &Buffer,
    operation: &Arc<Operation>,
    item: usize,
    references: u32,
) -> Option<Draft> {
    let described = operation.items.get(item)?;
    match operation.directive.verb {
        Verb::Enter => {
            if !Arc::ptr_eq(operation, &buffer.creation.operation) {
                buffer.note(Deed::MappedAgain, Place::Directive(&operation.directive));
            }
            buffer.history().holders.enter(operation, item, references);
        }
        Verb::Exit => {
            let mut history = buffer.history();
            let is_from = described.modifiers().contains(Modifiers::FROM);
            // An inner data region is expected to leave the copy to the outer one.
            let is_own_end = history.holders.has_entered(&operation.directive);
            history.was_exit_kept_from_copy |= is_from && !is_own_end && references > 0;
            history.holders.exit(&operation.directive, references);
            history.was_kept_from_copy |= is_from;
            return None;
        }
        _ => {}
    }
    let Purpose::Bytes(Some(span)) = described.purpose else { return None };
    map_of_freed(buffer, operation, span)
}

/// The finding for a map of the host's `bytes` that meets `buffer`, if that is the copy of freed memory.
pub(crate) fn map_of_freed(
    buffer: &Buffer,
    operation: &Operation,
    bytes: Span<HostAddr>,
) -> Option<Draft> {
    let mut draft = use_of_freed(buffer, &addresses(bytes))?;
    draft.finding.wanted.clone_from(&draft.finding.extent);
    draft.finding.during = Some(operation.directive.clone());
    Some(draft)
}

/// Takes in that the host frees `bytes`, some of which `buffer` is the copy of. That is harmless if
/// the mapping is only released afterwards, so the copy is poisoned to learn of any other use.
pub(crate) fn free(buffer: &Buffer, bytes: &Range<u64>, stack: Stack) {
    let bytes = overlap(bytes, &buffer.host_bytes());
    let start = buffer.on_device(HostAddr::new(bytes.start));
    if let Some((view, start)) = buffer.view.as_ref().zip(start) {
        let end = start.get() + count(&bytes) as u64;
        for part in (start.get()..end).step_by(STEP as usize) {
            view.shadow().poison(&(part..end.min(part + STEP)), WATCHED);
        }
    }
    buffer.history().freed = Some(Freed { bytes, stack: Box::new(stack) });
}

/// The finding for a use of the copy that `buffer` has of the host's `bytes`, if those are freed.
pub(crate) fn use_of_freed(buffer: &Buffer, bytes: &Range<u64>) -> Option<Draft> {
    let (used, stack) = {
        let history = buffer.history();
        let freed = history.freed.as_ref()?;
        (Some(overlap(&freed.bytes, bytes)).filter(|used| !used.is_empty())?, *freed.stack)
    };
    let at = buffer.on_device(HostAddr::new(used.start))?;
    let made = &buffer.creation;
    let draft = buffer.draft_named_by(&made.operation, made.item?, Kind::FreedWhileMapped, at);
    Some(Draft { frames: Some(stack), ..draft })
}
