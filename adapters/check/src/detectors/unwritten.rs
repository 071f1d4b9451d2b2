//! `uninitialized`: what that kind needs besides the comparison of a mapping's two copies.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::FILLER;
use offsim_domain::check::{Bits, Kind, Names, STRUCT_IN_REGISTERS};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_linux::asan::{UNWRITTEN, WATCHED};

use crate::draft::Draft;
use crate::memory::shadow::Shadow;
use crate::memory::{addresses, count, overlap};
use crate::model::{Buffer, Kernel};

/// A new buffer is filled and poisoned this many bytes at a time.
const STEP: u64 = 256 << 10;
/// The most loads whose next store is waited for.
const MAX_LOADS: usize = 1024;

/// Fills a new buffer with bytes that any store will change, and poisons it as unwritten.
pub(crate) fn prepare(buffer: &Buffer) {
    let Some(view) = &buffer.view else { return };
    let (all, filler) =
        (addresses(buffer.span), vec![FILLER; buffer.span.len().get().min(STEP) as usize]);
    for part in all.clone().step_by(STEP as usize).map(|start| start..all.end.min(start + STEP)) {
        view.inspector.write(DeviceAddr::new(part.start), &filler[..count(&part)]);
        view.idle_shadow().poison(&part, UNWRITTEN);
    }
}

/// The finding for a load from a buffer that has no copy on the host, if nothing wrote `bytes`.
pub(crate) fn load(buffer: &Buffer, bytes: Span<DeviceAddr>) -> Option<Draft> {
    let (view, at) = (buffer.view.as_ref()?, addresses(bytes));
    view.shadow().poisoned(&at).has_all(0..count(&at)).then_some(())?;
    if view.read(&at)?.iter().any(|&byte| byte != FILLER) {
        // Code that is not instrumented has stored there.
        view.shadow().unpoison(&at);
        return None;
    }
    let reach = STRUCT_IN_REGISTERS as u64;
    let near = overlap(&(at.start - reach..at.start + reach), &addresses(buffer.span));
    let mut draft = buffer.draft(Kind::Uninitialized, bytes.start());
    draft.note_unwritten(&view.shadow().poisoned(&near), count(&(near.start..at.start)));
    Some(draft)
}

/// The finding for `bytes` that leave the process, if nothing wrote any of them.
pub(crate) fn message(buffer: &Buffer, bytes: Span<DeviceAddr>) -> Option<Draft> {
    let (view, at) = (buffer.view.as_ref()?, addresses(bytes));
    let is_unwritten = view.shadow().poisoned(&at).has_all(0..count(&at))
        && view.read(&at)?.iter().all(|&byte| byte == FILLER);
    is_unwritten.then(|| buffer.draft(Kind::Uninitialized, bytes.start()))
}

/// Poisons the copies of unwritten values that a `kernel` has made, so that their use is a finding too. No hook
/// has seen those stores, but they have left the filler. So may a correct assignment to a bit-field.
pub(crate) fn follow_copies(kernel: &Kernel) {
    let is_source = |buffer: &&Arc<Buffer>| {
        kernel
            .found
            .iter()
            .any(|(kind, _, id)| (*kind, *id) == (Kind::Uninitialized, Some(buffer.id)))
    };
    let Some(source) = kernel.buffers.iter().find(is_source).filter(|_| !kernel.has_rewritten)
    else {
        return;
    };
    let name =
        Names::plain(&source.draft(Kind::Uninitialized, source.span.start()).finding).variable;
    for buffer in &kernel.buffers {
        if poison_filler(buffer) == Some(true) && buffer.id != source.id {
            buffer.history().copied_from.clone_from(&name);
        }
    }
}

/// Poisons each aligned word of `buffer` that is all filler, and says whether one was not poisoned yet.
fn poison_filler(buffer: &Buffer) -> Option<bool> {
    const WORD: [u8; 4] = [FILLER; 4];
    let (view, all, mut has_any) = (buffer.view.as_ref()?, addresses(buffer.span), false);
    for start in (all.start.next_multiple_of(WORD.len() as u64)..all.end).step_by(STEP as usize) {
        let (part, mut filled) = (start..all.end.min(start + STEP), Bits::default());
        let bytes = view.read(&part)?;
        for (at, _) in bytes.as_chunks().0.iter().enumerate().filter(|(_, it)| **it == WORD) {
            filled.set(at * WORD.len()..(at + 1) * WORD.len(), true);
        }
        for run in filled.without(&view.shadow().poisoned(&part)).runs(0..bytes.len()) {
            view.shadow().poison(&(start + run.start as u64..start + run.end as u64), UNWRITTEN);
            has_any = true;
        }
    }
    Some(has_any)
}

/// The reported loads of unwritten bytes that no store has followed yet.
///
/// An assignment to a bit-field loads its neighbours and then stores them back, which is correct. So
/// the next store to the same bytes is logged too, and the report decides from the types.
#[derive(Debug, Default)]
pub(crate) struct PendingLoads(HashMap<(Option<u32>, Range<u64>), usize>);

impl PendingLoads {
    /// Watches for the store that follows the load with the number `finding`. `device` is `None` for
    /// the host.
    pub(crate) fn add(
        &mut self,
        device: Option<u32>,
        bytes: Range<u64>,
        shadow: Shadow<'_>,
        finding: usize,
    ) {
        if self.0.len() < MAX_LOADS && !self.0.values().any(|&other| other == finding) {
            shadow.poison(&bytes, WATCHED);
            self.0.insert((device, bytes), finding);
        }
    }

    /// The number of the finding whose load a store to `bytes` follows.
    pub(crate) fn take(&mut self, device: Option<u32>, bytes: &Range<u64>) -> Option<usize> {
        self.0.remove(&(device, bytes.clone()))
    }
}
