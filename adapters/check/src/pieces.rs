//! All pieces, by their place on the host, where those of several devices may overlap.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim_domain::check::shadow::WATCHED;
use offsim_domain::check::{Bits, Coherence, Side};
use offsim_domain::{Address, ByteLen, HostAddr, Span};

use crate::buffers::Buffer;
use crate::memory::{HostMarks, Marks, addresses};
use crate::piece::{BLOCK, Phase, Piece};

/// The start of a piece, and its buffer's identity.
pub(crate) type Key = (u64, u64);

/// The number of pieces in all blocks that share a hash. `free` reads it with no lock.
static CENSUS: [AtomicU32; 1 << 12] = [const { AtomicU32::new(0) }; 1 << 12];

fn census(address: u64) -> &'static AtomicU32 {
    &CENSUS[(address / BLOCK) as usize % CENSUS.len()]
}

/// Whether a piece may have any of `bytes`.
pub(crate) fn may_have(bytes: &Range<u64>) -> bool {
    blocks(bytes).take(CENSUS.len()).any(|block| census(block.start).load(Relaxed) != 0)
}

/// The part of `bytes` in each block.
pub(crate) fn blocks(bytes: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let Range { start, end } = *bytes;
    (start / BLOCK..end.div_ceil(BLOCK))
        .map(move |it| start.max(it * BLOCK)..end.min((it + 1) * BLOCK))
}

#[derive(Debug)]
pub(crate) struct Pieces {
    pub(crate) marks: HostMarks,
    all: BTreeMap<Key, Piece>,
    /// Those that are neither closed nor orphans, with their devices.
    unclosed: BTreeSet<(u32, Key)>,
    /// It counts the starts and the ends of kernels.
    pub(crate) clock: u64,
}

impl Pieces {
    pub(crate) fn new(marks: HostMarks) -> Self {
        Self { marks, all: BTreeMap::new(), unclosed: BTreeSet::new(), clock: 0 }
    }

    pub(crate) fn get(&mut self, key: Key) -> Option<&mut Piece> {
        self.all.get_mut(&key)
    }

    /// The pieces that have any of `bytes`.
    pub(crate) fn overlapping(&self, bytes: &Range<u64>) -> Vec<Key> {
        let near = self.all.range((bytes.start / BLOCK * BLOCK, 0)..(bytes.end, 0));
        near.filter(|(_, piece)| piece.host.end().get() > bytes.start)
            .map(|(&key, _)| key)
            .collect()
    }

    /// Those of them that are parts of `buffer`.
    pub(crate) fn of(&self, buffer: &Buffer, bytes: &Range<u64>) -> Vec<Key> {
        let Some(host) = buffer.host.map(addresses) else { return Vec::new() };
        let starts = blocks(&(bytes.start.max(host.start)..bytes.end.min(host.end)))
            .map(|part| (host.start.max(part.start / BLOCK * BLOCK), buffer.id));
        starts.filter(|key| self.all.contains_key(key)).collect()
    }

    /// Adds closed pieces for `bytes` of a new buffer, each with the rule that `start` gives it.
    pub(crate) fn add(
        &mut self,
        buffer: &Arc<Buffer>,
        bytes: &Range<u64>,
        start: fn(&[u8]) -> Coherence,
    ) {
        for part in blocks(bytes) {
            let Ok(host) =
                Span::new(HostAddr::new(part.start), ByteLen::new(part.end - part.start))
            else {
                continue;
            };
            let Some(rule) = Piece::host_bytes(host).as_deref().map(start) else { continue };
            let (key, buffer, known_at) = ((part.start, buffer.id), Arc::clone(buffer), self.clock);
            census(part.start).fetch_add(1, Relaxed);
            let piece = Piece {
                host,
                buffer,
                is_orphan: false,
                rule,
                phase: Phase::Open,
                writer: None,
                known_at,
            };
            self.all.insert(key, piece);
            self.enter(key, Phase::Closed);
        }
    }

    pub(crate) fn remove(&mut self, key: Key) {
        if let Some(piece) = self.all.remove(&key) {
            census(key.0).fetch_sub(1, Relaxed);
            self.unclosed.remove(&(piece.buffer.device, key));
            self.mark_host(&addresses(piece.host), None);
        }
    }

    /// Compares a piece's copies, and brings the marks of both up to date.
    pub(crate) fn reconcile(&mut self, key: Key, stored: &[Range<usize>]) {
        let Some(piece) = self.all.get_mut(&key) else { return };
        piece.known_at = self.clock;
        let is_there = piece.reconcile(self.marks, stored).is_some();
        if !is_there || (piece.is_orphan && piece.rule.suspect(Side::Host).is_empty()) {
            self.remove(key);
        } else if piece.phase == Phase::Open {
            let bytes = addresses(piece.host);
            self.mark_host(&bytes, Some(key));
        }
    }

    /// Changes the phase of a piece whose state is up to date.
    pub(crate) fn enter(&mut self, key: Key, phase: Phase) {
        let Some(piece) = self.all.get(&key).filter(|piece| piece.phase != phase) else { return };
        let (bytes, was_open) = (addresses(piece.host), piece.phase == Phase::Open);
        // Marking all bytes would hide from others which of theirs the host has stored to.
        for other in self.overlapping(&bytes).into_iter().filter(|&other| was_open && other != key)
        {
            if self.all.get(&other).is_some_and(|it| {
                it.phase == Phase::Open && !it.rule.suspect(Side::Host).is_empty()
            }) {
                self.reconcile(other, &[]);
            }
        }
        let Some(piece) = self.all.get_mut(&key) else { return };
        piece.phase = phase;
        if phase == Phase::Closed || piece.is_orphan {
            self.unclosed.remove(&(piece.buffer.device, key));
        } else {
            self.unclosed.insert((piece.buffer.device, key));
        }
        if was_open || phase == Phase::Open {
            self.mark_host(&bytes, Some(key));
        }
    }

    /// Takes in what the host has done to a device's pieces, and closes them.
    pub(crate) fn close(&mut self, device: u32) {
        let keys: Vec<_> =
            self.unclosed.range((device, (0, 0))..(device + 1, (0, 0))).copied().collect();
        for (_, key) in keys {
            self.reconcile(key, &[]);
            self.enter(key, Phase::Closed);
        }
        self.clock += 1;
    }

    /// Sets the host's marks from all pieces that have some of `bytes`. Only the `fresh` one knows
    /// of every store, so the others keep no more marks than they have.
    fn mark_host(&self, bytes: &Range<u64>, fresh: Option<Key>) {
        let (marks, len) = (Marks::Host(self.marks), bytes.clone().count());
        let mut layers = Vec::new();
        for key in self.overlapping(bytes) {
            let (piece, shift) = (&self.all[&key], key.0.cast_signed() - bytes.start.cast_signed());
            if piece.phase != Phase::Open {
                layers.push((Bits::full(piece.host.len().as_usize()).moved(shift, len), WATCHED));
            } else if !piece.rule.suspect(Side::Host).is_empty() {
                let kept = if fresh == Some(key) { Bits::full(len) } else { marks.get(bytes) };
                let still =
                    |bits: Bits| bits.moved(shift, len).without(&Bits::full(len).without(&kept));
                layers.extend(piece.layers(Side::Host).map(|(bits, trap)| (still(bits), trap)));
            }
        }
        marks.set(bytes, &layers.iter().map(|(bits, trap)| (bits, *trap)).collect::<Vec<_>>());
    }

    /// Forgets host memory that is freed.
    pub(crate) fn forget(&mut self, bytes: &Range<u64>) {
        for key in self.overlapping(bytes) {
            self.all[&key].buffer.fate.is_freed.store(true, Relaxed);
            self.remove(key);
        }
        Marks::Host(self.marks).set(&(bytes.start..bytes.end.min(bytes.start + BLOCK)), &[]);
    }
}
