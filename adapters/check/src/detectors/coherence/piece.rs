//! One piece of a mapping, and the comparison of its two copies.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::FILLER;
use offsim_domain::check::{Bits, Coherence, Side, Snapshot};
use offsim_linux::asan::{STALE, ShadowMemory, UNWRITTEN, is_high_memory};
use offsim_linux::stack::Stack;

use crate::memory::shadow::{Layer, Shadow};
use crate::memory::{count, host};
use crate::model::{Buffer, View};

/// After this many words that look like addresses and are none, a piece is taken to hold numbers.
const MAX_FALSE_POINTERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The host has not touched the piece since a kernel or a copy did. All of it is poisoned.
    Closed,
    /// The copies are compared, but all stays poisoned for a while, to learn where the host first
    /// stores.
    Watched,
    /// Only what the host must not read is poisoned.
    Open,
}

#[derive(Debug)]
pub(super) struct Piece {
    pub(super) host: Range<u64>,
    /// The device's address of the first byte.
    pub(super) device_start: u64,
    pub(super) buffer: Arc<Buffer>,
    /// Whether the device's copy is gone. The piece then stays for as long as the host's is stale.
    pub(super) is_released: bool,
    pub(super) state: Coherence,
    pub(super) phase: Phase,
    /// The host's suspect bytes that have been poisoned as such. If one of them is not poisoned any
    /// more, the host has stored to it.
    pub(super) poisoned_on_host: Bits,
    /// The stack of the host's first store since the last copy.
    pub(super) first_store: Option<Box<Stack>>,
    /// The detector's clock when both copies were last known.
    pub(super) known_at: u64,
}

impl Piece {
    /// The positions that those of the host's `bytes` which are in the piece have there.
    pub(super) fn positions(&self, bytes: &Range<u64>) -> Range<usize> {
        let Range { start, end } = self.host;
        let position = |at: u64| (at.clamp(start, end) - start) as usize;
        position(bytes.start)..position(bytes.end)
    }

    pub(super) fn has_suspect_bytes(&self, side: Side) -> bool {
        !self.state.suspect(side).is_empty()
    }

    /// The host's bytes that were copied from the device while nothing had written them.
    pub(super) fn unwritten_on_host(&self) -> Bits {
        self.state.suspect(Side::Host).intersection(self.state.unwritten_bytes())
    }

    /// Notes in the buffer's history if the host has values here that the device lacks.
    pub(super) fn note_if_host_is_newer(&self) {
        if self.state.is_host_newer() {
            self.buffer.history().was_host_newer = true;
        }
    }

    /// The device and the piece's addresses there, unless the device's copy is gone.
    fn on_device(&self) -> Option<(&View, Range<u64>)> {
        let view = self.buffer.view.as_deref().filter(|_| !self.is_released)?;
        Some((view, self.device_start..self.device_start + count(&self.host) as u64))
    }

    /// The bytes that a copy has just left on both sides, from the first of its `runs` to the last. The device's can be
    /// read with no system call.
    pub(super) fn read_copied(&self, runs: &[Range<usize>]) -> Option<Vec<u8>> {
        let (view, at) = self.on_device()?;
        let (start, end) = (runs.first()?.start, runs.iter().map(|run| run.end).max()?);
        view.read(&(at.start + start as u64..at.start + end as u64))
    }

    /// Compares the copies, and brings the device's poison up to date. A copy has just written the
    /// host's positions in `stored`. The result is `None` if the host's memory is gone.
    pub(super) fn reconcile(
        &mut self,
        memory: ShadowMemory,
        stored: &[Range<usize>],
    ) -> Option<()> {
        // On each side the poison is read first, since a store unpoisons before it changes a byte.
        let mut on_host = self.state.suspect(Side::Host).without(&self.poisoned_on_host);
        if !self.poisoned_on_host.is_empty() {
            on_host = on_host.union(&Shadow::Host(memory).poisoned(&self.host));
        }
        for run in stored {
            on_host.set(run.clone(), false);
        }
        let host = Snapshot { bytes: &host::read(&self.host)?, poisoned: &on_host };
        let device = self.read_device();
        if let Some((bytes, poisoned)) = &device {
            self.note_copied_garbage(bytes, poisoned);
        }
        let snapshot = device.as_ref().map(|(bytes, poisoned)| Snapshot { bytes, poisoned });
        self.state.reconcile(host, snapshot);
        self.note_change();
        if let Some((_, poisoned)) = &device {
            self.poison_device(poisoned);
        }
        Some(())
    }

    /// The device's bytes, and those of them that are poisoned.
    fn read_device(&self) -> Option<(Vec<u8>, Bits)> {
        let (view, at) = self.on_device()?;
        let poisoned = || view.shadow().poisoned(&at);
        let known = self.has_suspect_bytes(Side::Device).then(poisoned);
        let bytes = view.read(&at)?;
        // A hook poisons what a kernel copies from unwritten memory, which is all filler.
        let has_filler = || bytes.as_chunks().0.contains(&[FILLER; 4]);
        let poisoned = known.or_else(|| has_filler().then(poisoned)).unwrap_or_default();
        Some((bytes, poisoned))
    }

    /// Takes poison that the checker has not put on the device as that of a copy of unwritten bytes.
    fn note_copied_garbage(&mut self, bytes: &[u8], poisoned: &Bits) {
        let mut copied = poisoned.without(self.state.suspect(Side::Device));
        if !copied.is_empty() {
            let written = (0..bytes.len()).filter(|&at| bytes[at] != FILLER);
            written.for_each(|at| copied.set(at..at + 1, false));
            self.state.copied_unwritten(&copied);
        }
    }

    /// Must follow each change of the state.
    pub(super) fn note_change(&mut self) {
        self.poisoned_on_host = self.poisoned_on_host.intersection(self.state.suspect(Side::Host));
    }

    /// The bytes that a side must not read: those that are stale, and those that are unwritten.
    pub(super) fn layers(&self, side: Side) -> [Layer; 2] {
        let suspect = self.state.suspect(side);
        [(suspect.without(self.state.unwritten_bytes()), STALE), (suspect.clone(), UNWRITTEN)]
    }

    /// Leaves poison on just the device's suspect bytes. Those in `poisoned` have it now.
    fn poison_device(&self, poisoned: &Bits) {
        let changed = poisoned.hull_of_differences(self.state.suspect(Side::Device));
        let Some((changed, (view, all))) = changed.zip(self.on_device()) else { return };
        let part = all.start + changed.start as u64..all.end.min(all.start + changed.end as u64);
        let within = |bits: &Bits| bits.moved(-(changed.start as u64).cast_signed(), count(&part));
        let layers = self.layers(Side::Device).map(|(bits, shadow)| (within(&bits), shadow));
        view.shadow().set(&part, &layers, &within(poisoned));
    }

    /// Makes a `change` to the state by which no more bytes become suspect on the device.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Coherence)) {
        let before = self.state.suspect(Side::Device).clone();
        change(&mut self.state);
        self.note_change();
        self.poison_device(&before);
    }

    /// Takes the device's bytes as the last that both sides had, so that what differs on the host
    /// counts as the host's change. Pointers differ for a good reason.
    pub(super) fn start_from_device(&mut self) {
        if let Some(bytes) = self.on_device().and_then(|(view, at)| view.read(&at)) {
            self.state = Coherence::equal(bytes);
            self.ignore_device_pointers(&Bits::full(count(&self.host)), usize::MAX);
        }
    }

    /// Lets the host keep its own value of each stale word that is an address on the device. A kernel
    /// that stores one attaches a pointer by hand, and the host could not use that value.
    pub(super) fn ignore_attached_pointers(&mut self) {
        let stale = self.state.suspect(Side::Host).without(self.state.unwritten_bytes());
        if !stale.is_empty() {
            self.ignore_device_pointers(&stale, MAX_FALSE_POINTERS);
        }
    }

    fn ignore_device_pointers(&mut self, among: &Bits, mut false_pointers: usize) {
        let Some((view, at)) = self.on_device() else { return };
        let Some(bytes) = view.read(&at) else { return };
        let lead = (at.start.wrapping_neg() % 8) as usize;
        let words = bytes.get(lead..).unwrap_or_default().as_chunks().0;
        let mut pointers = Vec::new();
        for (word, position) in
            words.iter().map(|it| u64::from_ne_bytes(*it)).zip((lead..).step_by(8))
        {
            if !is_high_memory(word) || among.first_in(position..position + 8).is_none() {
                continue;
            }
            match (view.is_address(word), false_pointers.checked_sub(1)) {
                (true, _) => pointers.push(position..position + 8),
                (false, Some(left)) => false_pointers = left,
                (false, None) => break,
            }
        }
        self.update(|state| pointers.into_iter().for_each(|pointer| state.ignore(pointer)));
    }
}
