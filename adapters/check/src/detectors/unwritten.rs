//! `uninitialized`: what that kind needs besides the comparison of a mapping's two copies.

use std::collections::HashMap;
use std::ops::Range;

use offsim_domain::check::shadow::FILLER;
use offsim_domain::check::{Kind, STRUCT_IN_REGISTERS};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_linux::asan::{UNWRITTEN, WATCHED};

use crate::draft::Draft;
use crate::memory::shadow::Shadow;
use crate::memory::{addresses, count, overlap};
use crate::model::Buffer;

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
