//! All pieces, by their place on the host. Those of several devices may overlap there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim_domain::check::{Bits, Coherence, Side};
use offsim_domain::order::Ranges;
use offsim_domain::{Address, HostAddr};
use offsim_linux::asan::{ShadowMemory, WATCHED};
use offsim_linux::mapping::PAGE;

use super::piece::{Phase, Piece};
use crate::memory::shadow::Shadow;
use crate::memory::{count, host, overlap};
use crate::model::Buffer;

/// No piece crosses a multiple of this on the host.
const BLOCK: u64 = 16 << 10;

/// Identifies a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// The host's address of the piece's first byte.
    pub(super) start: u64,
    /// The id of the piece's buffer.
    pub(super) buffer: u64,
}

impl Key {
    fn first_at(start: u64) -> Self {
        Self { start, buffer: 0 }
    }
}

/// The number of pieces in all blocks that share a hash. Every `free` reads this, with no lock.
static PIECE_COUNTS: [AtomicU32; 1 << 12] = [const { AtomicU32::new(0) }; 1 << 12];

fn piece_count(address: u64) -> &'static AtomicU32 {
    &PIECE_COUNTS[(address / BLOCK) as usize % PIECE_COUNTS.len()]
}

/// Whether a piece may have any of the host's `bytes`.
pub(crate) fn may_have(bytes: &Range<u64>) -> bool {
    blocks(bytes).take(PIECE_COUNTS.len()).any(|it| piece_count(it.start).load(Relaxed) != 0)
}

/// The whole block that has `address`.
pub(super) fn block_around(address: u64) -> Range<u64> {
    let start = address / BLOCK * BLOCK;
    start..start.saturating_add(BLOCK)
}

/// The part of `bytes` in each block.
pub(super) fn blocks(bytes: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let Range { start, end } = *bytes;
    let parts = (start / BLOCK..end.div_ceil(BLOCK))
        .map(move |it| start.max(it * BLOCK)..end.min((it + 1).saturating_mul(BLOCK)));
    parts.filter(|part| !part.is_empty())
}

#[derive(Debug)]
pub(super) struct Pieces {
    memory: ShadowMemory,
    all: BTreeMap<Key, Piece>,
    /// The pieces that are neither closed nor released, each after its device's number.
    unclosed: BTreeSet<(u32, Key)>,
    /// The number of times that a kernel has started or ended.
    pub(super) clock: u64,
    /// The host's bytes that stay poisoned whatever their pieces say, because work on them is pending.
    pub(super) guarded: Ranges,
}

impl Pieces {
    pub(super) fn new(memory: ShadowMemory) -> Self {
        Self {
            memory,
            all: BTreeMap::new(),
            unclosed: BTreeSet::new(),
            clock: 0,
            guarded: Ranges::default(),
        }
    }

    pub(super) fn get(&mut self, key: Key) -> Option<&mut Piece> {
        self.all.get_mut(&key)
    }

    /// The pieces that have any of the host's `bytes`.
    pub(super) fn overlapping(&self, bytes: &Range<u64>) -> Vec<Key> {
        let near =
            self.all.range(Key::first_at(bytes.start / BLOCK * BLOCK)..Key::first_at(bytes.end));
        near.filter(|(_, piece)| piece.host.end > bytes.start).map(|(&key, _)| key).collect()
    }

    /// The pieces of `buffer` that have any of the host's `bytes`.
    pub(super) fn of(&self, buffer: &Buffer, bytes: &Range<u64>) -> Vec<Key> {
        let host = buffer.host_bytes();
        let starts =
            blocks(&overlap(bytes, &host)).map(|it| host.start.max(it.start / BLOCK * BLOCK));
        let keys = starts.map(|start| Key { start, buffer: buffer.id });
        keys.filter(|key| self.all.contains_key(key)).collect()
    }

    /// Adds closed pieces for the host's `bytes` of a new buffer. `start` gives each its first state from
    /// the bytes that `side` has.
    pub(super) fn add(
        &mut self,
        buffer: &Arc<Buffer>,
        bytes: &Range<u64>,
        side: Side,
        start: fn(Vec<u8>) -> Coherence,
    ) {
        for part in blocks(bytes) {
            let Some(at) = buffer.on_device(HostAddr::new(part.start)).map(Address::get) else {
                continue;
            };
            let bytes = match side {
                Side::Host => host::read(&part),
                Side::Device => {
                    buffer.view.as_ref().and_then(|it| it.read(&(at..at + count(&part) as u64)))
                }
            };
            if let Some(bytes) = bytes {
                let key = self.insert(buffer, part, at, start(bytes));
                self.enter(key, Phase::Closed);
            }
        }
    }

    /// Adds an open piece that has no poison yet.
    fn insert(
        &mut self,
        buffer: &Arc<Buffer>,
        host: Range<u64>,
        device_start: u64,
        state: Coherence,
    ) -> Key {
        let key = Key { start: host.start, buffer: buffer.id };
        let piece = Piece {
            host,
            device_start,
            buffer: Arc::clone(buffer),
            is_released: false,
            state,
            phase: Phase::Open,
            poisoned_on_host: Bits::default(),
            first_store: None,
            known_at: self.clock,
        };
        if self.all.insert(key, piece).is_none() {
            piece_count(key.start).fetch_add(1, Relaxed);
        }
        key
    }

    pub(super) fn remove(&mut self, key: Key) {
        if let Some(piece) = self.all.remove(&key) {
            piece_count(key.start).fetch_sub(1, Relaxed);
            self.unclosed.remove(&(piece.buffer.device, key));
            self.poison_host(&piece.host);
        }
    }

    /// Takes in that the device's copy of a piece is gone, while the host's is stale.
    pub(super) fn release(&mut self, key: Key) {
        let Some(piece) = self.all.get_mut(&key) else { return };
        (piece.is_released, piece.phase) = (true, Phase::Open);
        self.unclosed.remove(&(piece.buffer.device, key));
        let bytes = piece.host.clone();
        self.poison_host(&bytes);
    }

    /// Takes in that the host's `bytes` are copied to `destination`, so that what was suspect in the
    /// piece with this key is suspect there.
    pub(super) fn copy_suspect(&mut self, key: Key, bytes: &Range<u64>, destination: u64) {
        let Some(piece) = self.all.get(&key) else { return };
        let (source, shift) = (overlap(&piece.host, bytes), destination.wrapping_sub(bytes.start));
        let (buffer, device_start) = (Arc::clone(&piece.buffer), piece.device_start);
        let planes =
            [piece.state.suspect(Side::Host), piece.state.unwritten_bytes()].map(Bits::clone);
        for part in blocks(&(source.start.wrapping_add(shift)..source.end.wrapping_add(shift))) {
            let position = part.start.wrapping_sub(shift) - key.start;
            let [suspect, unwritten] =
                planes.each_ref().map(|it| it.moved(-position.cast_signed(), count(&part)));
            self.add_released(&buffer, part, device_start + position, suspect, &unwritten);
        }
    }

    /// Adds a piece for the host's bytes `part`, which are a copy of those of `buffer` at
    /// `device_start` but not mapped to them, if any are `suspect`. `part` lies in one block.
    pub(super) fn add_released(
        &mut self,
        buffer: &Arc<Buffer>,
        part: Range<u64>,
        device_start: u64,
        suspect: Bits,
        unwritten: &Bits,
    ) {
        if let Some(bytes) = (!suspect.is_empty()).then(|| host::read(&part)).flatten() {
            let state = Coherence::released(bytes, suspect, unwritten);
            let key = self.insert(buffer, part, device_start, state);
            self.release(key);
        }
    }

    /// Compares a piece's copies, and brings the poison of both sides up to date. A copy has just
    /// written the host's positions in `stored`.
    pub(super) fn reconcile(&mut self, key: Key, stored: &[Range<usize>]) {
        let Some(piece) = self.all.get_mut(&key) else { return };
        piece.known_at = self.clock;
        if piece.reconcile(self.memory, stored).is_some() {
            self.refresh(key);
        } else {
            self.remove(key);
        }
    }

    /// Brings the host's poison up to date after a change to a piece's state.
    pub(super) fn refresh(&mut self, key: Key) {
        let Some(piece) = self.all.get(&key) else { return };
        if piece.is_released && !piece.has_suspect_bytes(Side::Host) {
            self.remove(key);
        } else if piece.phase == Phase::Open {
            self.poison_host(&piece.host.clone());
        }
    }

    /// Changes the phase of a piece whose state is up to date. A released piece is always open.
    pub(super) fn enter(&mut self, key: Key, phase: Phase) {
        let Some(piece) = self.all.get(&key).filter(|it| it.phase != phase && !it.is_released)
        else {
            return;
        };
        let (bytes, was_open) = (piece.host.clone(), piece.phase == Phase::Open);
        // Other pieces must take in the host's stores first, or their bytes would stay unpoisoned.
        for other in self.overlapping(&bytes).into_iter().filter(|&it| was_open && it != key) {
            let has_poison =
                |it: &Piece| it.phase == Phase::Open && it.has_suspect_bytes(Side::Host);
            if self.all.get(&other).is_some_and(has_poison) {
                self.reconcile(other, &[]);
            }
        }
        let Some(piece) = self.all.get_mut(&key) else { return };
        piece.phase = phase;
        if phase == Phase::Closed {
            self.unclosed.remove(&(piece.buffer.device, key));
        } else {
            self.unclosed.insert((piece.buffer.device, key));
        }
        if was_open || phase == Phase::Open {
            self.poison_host(&bytes);
        }
    }

    /// Takes in what the host has done to a device's pieces, and closes them.
    pub(super) fn close(&mut self, device: u32) {
        let of_device = self.unclosed.range((device, Key::first_at(0))..);
        let keys: Vec<_> = of_device.take_while(|it| it.0 == device).map(|it| it.1).collect();
        for key in keys {
            self.reconcile(key, &[]);
            self.all.get(&key).inspect(|piece| piece.note_if_host_is_newer());
            self.enter(key, Phase::Closed);
        }
        self.clock += 1;
    }

    /// The whole pages that have a stale byte of the host's, and nothing that is not mapped. None is of a stack.
    pub(super) fn stale_pages(&mut self) -> Ranges {
        let lagging =
            self.all.iter().filter(|(_, it)| !it.is_released && it.known_at != self.clock);
        for key in lagging.map(|(&key, _)| key).collect::<Vec<_>>() {
            self.reconcile(key, &[]);
        }
        let of_piece = |piece: &Piece| {
            let stale = piece.state.suspect(Side::Host).without(piece.state.unwritten_bytes());
            let pages = piece.host.start.div_ceil(PAGE)..piece.host.end / PAGE;
            let pages = pages.map(|number| number * PAGE..(number + 1) * PAGE);
            pages.filter(|page| stale.first_in(piece.positions(page)).is_some()).collect::<Vec<_>>()
        };
        self.all.values().filter(|piece| !piece.buffer.is_on_stack).flat_map(of_piece).collect()
    }

    /// Brings the host's poison up to date in each block that has any of `bytes`.
    pub(super) fn poison_blocks(&mut self, bytes: &Ranges) {
        let mut parts: Vec<_> = bytes.runs().iter().flat_map(blocks).collect();
        parts.dedup_by(|next, part| {
            let is_same_block = next.start / BLOCK == part.start / BLOCK;
            part.end = if is_same_block { next.end } else { part.end };
            is_same_block
        });
        for part in &parts {
            self.poison_host(part);
        }
    }

    /// Sets the host's poison on `bytes` from all the pieces that have some of them.
    pub(super) fn poison_host(&mut self, bytes: &Range<u64>) {
        let (mut layers, mut kept, mut added) = (Vec::new(), Bits::default(), Bits::default());
        for key in self.overlapping(bytes) {
            let Some(piece) = self.all.get_mut(&key) else { continue };
            let shift = key.start.cast_signed() - bytes.start.cast_signed();
            let within = |bits: &Bits| bits.moved(shift, count(bytes));
            if piece.phase != Phase::Open {
                layers.push((within(&Bits::full(count(&piece.host))), WATCHED));
            }
            if piece.has_suspect_bytes(Side::Host) {
                layers
                    .extend(piece.layers(Side::Host).map(|(bits, shadow)| (within(&bits), shadow)));
                let new = within(&piece.state.suspect(Side::Host).without(&piece.poisoned_on_host));
                (kept, added) = (kept.union(&within(&piece.poisoned_on_host)), added.union(&new));
                let new = new.moved(-shift, count(&piece.host));
                piece.poisoned_on_host = piece.poisoned_on_host.union(&new);
            }
        }
        let mut guarded = Bits::default();
        for run in self.guarded.within(bytes.clone()) {
            guarded.set(count(&(bytes.start..run.start))..count(&(bytes.start..run.end)), true);
        }
        layers.push((guarded, WATCHED));
        Shadow::Host(self.memory).set(bytes, &layers, &kept.without(&added));
    }
}
