//! What each step, and each use of poisoned bytes, does to the pieces.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Bits, Coherence, Deed, Kind, Reading, Side, Touch};
use offsim_domain::order::Ranges;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::stack::Stack;

use super::piece::{Phase, Piece};
use super::pieces::{Key, Pieces, block_around, blocks};
use crate::draft::Draft;
use crate::memory::{addresses, count};
use crate::model::{Buffer, Place};

/// The loads between two kernels that may be spent on learning where the host first stores.
const LOAD_BUDGET: u32 = 4096;
/// A kernel's buffers up to this size are compared even if they are closed, which finds the stores
/// of code that is not instrumented.
const SMALL: u64 = 16 << 10;
pub(super) const EVERYTHING: Range<u64> = 0..u64::MAX;

/// The detector of stale and unwritten data in mappings. Only an instrumented program has one.
#[derive(Debug)]
pub(crate) struct Detector {
    pub(super) pieces: Pieces,
    /// Whether the checker hears of every `free`. If not, a released piece could outlive its memory.
    pub(super) sees_free: bool,
    /// The host's bytes of each buffer, by its id, that are watched once their first copy has arrived.
    awaiting_copy: HashMap<u64, Range<u64>>,
    load_budget: u32,
    /// The host's instructions that have had a finding since the last directive, with the buffers' ids.
    reported: HashSet<(u64, u64)>,
}

/// A copy between the host's `section` and a device.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    pub(crate) way: Way,
    pub(crate) section: &'a Section<HostAddr>,
    /// The buffer, if it is the device's copy of that very section.
    pub(crate) mapping: Option<&'a Arc<Buffer>>,
}

/// A finding about a mapping, and that mapping's buffer.
pub(crate) type Found = (Draft, Arc<Buffer>);

impl Detector {
    pub(crate) fn new(memory: ShadowMemory, sees_free: bool) -> Self {
        Self {
            pieces: Pieces::new(memory),
            sees_free,
            awaiting_copy: HashMap::new(),
            load_budget: LOAD_BUDGET,
            reported: HashSet::new(),
        }
    }

    /// Starts to watch the host's `bytes` of a new buffer. With `is_filled`, a copy is about to fill it.
    pub(crate) fn add_mapping(&mut self, buffer: &Arc<Buffer>, bytes: Range<u64>, is_filled: bool) {
        if is_filled {
            self.awaiting_copy.insert(buffer.id, bytes);
        } else {
            self.pieces.add(buffer, &bytes, Side::Host, Coherence::unwritten);
        }
    }

    /// Starts to watch a global variable, whose two copies were initialised apart.
    pub(crate) fn add_global(&mut self, buffer: &Arc<Buffer>) {
        self.pieces.add(buffer, &buffer.host_bytes(), Side::Host, Coherence::equal);
        for key in self.pieces.of(buffer, &EVERYTHING) {
            if let Some(piece) = self.pieces.get(key) {
                piece.start_from_device();
            }
            self.pieces.reconcile(key, &[]);
        }
    }

    /// Comes both before and after anything that changes a device's bytes unseen, such as a kernel
    /// that is given `buffers`.
    pub(crate) fn around_kernel(&mut self, device: u32, buffers: &[Arc<Buffer>]) {
        for buffer in buffers.iter().filter(|buffer| buffer.span.len().get() <= SMALL) {
            for key in self.pieces.of(buffer, &EVERYTHING) {
                self.pieces.reconcile(key, &[]);
            }
        }
        self.pieces.close(device);
        self.load_budget = LOAD_BUDGET;
        self.reported.clear();
    }

    /// With `is_strict`, a copy of stale bytes is a finding.
    pub(crate) fn before_copy(&mut self, copy: Transfer<'_>, is_strict: bool) -> Option<Found> {
        let (bytes, mut found) = (addresses(copy.section.extent()), None);
        let keys = match copy.mapping {
            _ if is_strict && copy.way == Way::ToDevice => self.pieces.overlapping(&bytes),
            Some(buffer) => self.pieces.of(buffer, &bytes),
            None => Vec::new(),
        };
        let others = self.overwritten_by(copy);
        let source = if copy.way == Way::ToDevice { Side::Host } else { Side::Device };
        for (key, runs) in self.runs(copy.section, keys) {
            let is_replaced = self.pieces.get(key).is_some_and(|piece| {
                // Unwritten bytes stay so in a copy, and a kernel may have copied some here.
                runs[0].len() == count(&piece.host)
                    && piece.state.unwritten_bytes().is_empty()
                    && piece.buffer.history().copied_from.is_none()
            });
            if is_strict || !is_replaced || !others.is_empty() {
                self.pieces.reconcile(key, &[]);
            }
            let check = |run| self.check_read(key, source, run, Reading::Block);
            found = found.or(runs.into_iter().filter(|_| is_strict).find_map(check));
        }
        for key in others {
            self.pieces.reconcile(key, &[]);
        }
        found
    }

    pub(crate) fn after_copy(&mut self, copy: Transfer<'_>) {
        let Transfer { way, section, mapping } = copy;
        if let Some(buffer) = mapping
            && let Some(bytes) = self.awaiting_copy.remove(&buffer.id)
        {
            return self.pieces.add(buffer, &bytes, Side::Device, Coherence::equal);
        }
        let others = self.overwritten_by(copy);
        for (key, runs) in self.runs(section, others) {
            self.overwrite(key, &runs, mapping);
        }
        let own = mapping.map(|it| self.pieces.of(it, &addresses(section.extent())));
        for (key, runs) in self.runs(section, own.unwrap_or_default()) {
            let clock = self.pieces.clock;
            let Some(piece) = self.pieces.get(key) else { continue };
            let Some(bytes) = piece.read_copied(&runs) else { continue };
            piece.update(|state| state.copied(way, &runs, bytes));
            piece.known_at = clock;
            if !piece.has_suspect_bytes(Side::Device) {
                piece.first_store = None;
            }
            self.pieces.enter(key, Phase::Closed);
        }
        self.reported.clear();
    }

    /// The pieces of other buffers whose bytes on the host `copy` may write.
    fn overwritten_by(&self, copy: Transfer<'_>) -> Vec<Key> {
        if copy.way == Way::ToDevice {
            return Vec::new();
        }
        let mut keys = self.pieces.overlapping(&addresses(copy.section.extent()));
        keys.retain(|key| copy.mapping.is_none_or(|buffer| buffer.id != key.buffer));
        keys
    }

    /// Takes in that a copy from another buffer, `source`, has written the `runs` of a piece.
    ///
    /// That is a store like any other, unless both devices have changed the same value. Each then
    /// keeps a partial result under the one name, and neither has the newer.
    fn overwrite(&mut self, key: Key, runs: &[Range<usize>], source: Option<&Arc<Buffer>>) {
        let Some(piece) = self.pieces.get(key) else { return };
        let (bytes, mut diverged) = (piece.host.clone(), piece.state.device_only());
        for other in source.map(|it| self.pieces.of(it, &bytes)).unwrap_or_default() {
            let shift = other.start.cast_signed() - key.start.cast_signed();
            let ignored = self.pieces.get(other).map(|it| it.state.ignored_bytes());
            diverged = diverged
                .union(&ignored.map_or_else(Bits::default, |it| it.moved(shift, count(&bytes))));
        }
        self.pieces.reconcile(key, runs);
        let Some(piece) = self.pieces.get(key).filter(|_| !diverged.is_empty()) else { return };
        // Other bytes of a value may come to differ later, so the whole word is let go.
        let words =
            (bytes.start / 8 * 8..bytes.end).step_by(8).map(|it| piece.positions(&(it..it + 8)));
        let parts = words.flat_map(|word| {
            let near = runs[runs.partition_point(|run| run.end <= word.start)..].iter();
            let Range { start, end } = word;
            near.take_while(move |run| run.start < end)
                .map(move |it| it.start.max(start)..it.end.min(end))
        });
        let parts: Vec<_> =
            parts.filter(|part| diverged.first_in(part.clone()).is_some()).collect();
        piece.update(|state| parts.into_iter().for_each(|part| state.ignore(part)));
        self.pieces.refresh(key);
    }

    /// The runs of `section` that each of these pieces has, as positions in the piece, in order.
    fn runs(
        &mut self,
        section: &Section<HostAddr>,
        keys: Vec<Key>,
    ) -> Vec<(Key, Vec<Range<usize>>)> {
        if keys.is_empty() {
            return Vec::new();
        }
        let mut runs: Vec<_> = section.runs().map(addresses).flat_map(|run| blocks(&run)).collect();
        runs.sort_by_key(|run| run.start);
        let of_piece = |key: Key| {
            let piece = self.pieces.get(key)?;
            let near = runs[runs.partition_point(|run| run.end <= key.start)..].iter();
            let within = near.take_while(|run| run.start < piece.host.end);
            let within: Vec<_> = within.map(|run| piece.positions(run)).collect();
            (!within.is_empty()).then_some((key, within))
        };
        keys.into_iter().filter_map(of_piece).collect()
    }

    /// Takes in that the device's copy of the pointer at the host's `at` has a value of its own.
    pub(crate) fn attach(&mut self, buffer: &Buffer, at: HostAddr) {
        let bytes = at.get()..at.get() + ByteLen::POINTER.get();
        for key in self.pieces.of(buffer, &bytes) {
            if let Some(piece) = self.pieces.get(key) {
                let pointer = piece.positions(&bytes);
                piece.update(|state| state.ignore(pointer));
            }
        }
    }

    /// Takes in the release of `buffer`. Its pieces stay where the host's copy is stale.
    pub(crate) fn release(&mut self, buffer: &Buffer) {
        self.awaiting_copy.remove(&buffer.id);
        let may_stay = self.sees_free && buffer.creation.image.is_none();
        for key in self.pieces.of(buffer, &EVERYTHING) {
            let clock = self.pieces.clock;
            let may_lag = |piece: &mut Piece| piece.known_at != clock || piece.phase == Phase::Open;
            if may_stay && self.pieces.get(key).is_some_and(may_lag) {
                self.pieces.reconcile(key, &[]);
            }
            let Some(piece) = self.pieces.get(key) else { continue };
            piece.note_if_host_is_newer();
            piece.ignore_attached_pointers();
            if !may_stay || !piece.has_suspect_bytes(Side::Host) {
                self.pieces.remove(key);
                continue;
            }
            // A loop that maps the same bytes again and again leaves only its last piece.
            let bytes = piece.host.clone();
            for older in self.pieces.overlapping(&bytes) {
                if self.pieces.get(older).is_some_and(|it| {
                    it.is_released && bytes.start <= it.host.start && it.host.end <= bytes.end
                }) {
                    self.pieces.remove(older);
                }
            }
            self.pieces.release(key);
        }
    }

    /// Forgets the host's `bytes`, which are freed. The result is the live buffers that had some.
    pub(crate) fn free(&mut self, bytes: &Range<u64>) -> Vec<Arc<Buffer>> {
        let mut buffers = HashMap::new();
        for key in self.pieces.overlapping(bytes) {
            let live = self.pieces.get(key).filter(|piece| !piece.is_released);
            buffers.extend(live.map(|piece| (key.buffer, Arc::clone(&piece.buffer))));
            self.pieces.remove(key);
        }
        buffers.into_values().collect()
    }

    /// The host's pages that can be protected, because they have stale data.
    pub(crate) fn stale_pages(&mut self) -> Ranges {
        self.pieces.stale_pages()
    }

    /// Keeps the host's `bytes` poisoned from now on, so that the checker hears of each access.
    pub(crate) fn guard(&mut self, bytes: &Ranges) {
        self.pieces.guarded.add(bytes);
        self.pieces.poison_blocks(bytes);
    }

    /// Ends the guard of all bytes but these.
    pub(crate) fn keep_guards(&mut self, bytes: Ranges) {
        let mut lifted = std::mem::replace(&mut self.pieces.guarded, bytes);
        lifted.remove(&self.pieces.guarded);
        self.pieces.poison_blocks(&lifted);
    }

    /// Takes in that `realloc` has copied the host's `bytes` to `destination`.
    pub(crate) fn move_block(&mut self, bytes: &Range<u64>, destination: u64) {
        for key in self.pieces.overlapping(bytes) {
            self.pieces.reconcile(key, &[]);
            if let Some(piece) = self.pieces.get(key) {
                piece.ignore_attached_pointers();
            }
            self.pieces.copy_suspect(key, bytes, destination);
        }
    }

    /// Takes in that the host's code which returns to `caller` is about to use poisoned `bytes`.
    /// `stack` is that of a store.
    pub(crate) fn host_access(
        &mut self,
        bytes: &Range<u64>,
        usage: Usage,
        caller: u64,
        stack: Option<Stack>,
    ) -> Option<Found> {
        let keys = self.pieces.overlapping(bytes);
        if keys.is_empty() && !self.pieces.guarded.contains(bytes.start) {
            // The poison is left over from a stack frame, from unmapped memory or from a fork.
            self.pieces.poison_host(&block_around(bytes.start));
        }
        let mut found = None;
        for key in keys {
            let clock = self.pieces.clock;
            if let Some(piece) = self.pieces.get(key).filter(|piece| piece.phase == Phase::Closed) {
                // Only a kernel can have made the host's bytes stale.
                if piece.known_at != clock {
                    self.pieces.reconcile(key, &[]);
                }
                self.pieces.enter(key, Phase::Watched);
            }
            let Some(piece) = self.pieces.get(key) else { continue };
            if stack.is_some() && piece.first_store.is_none() {
                piece.buffer.note(Deed::WrittenByHost, Place::Code(caller - 1));
            }
            piece.first_store = piece.first_store.take().or_else(|| stack.map(Box::new));
            let positions = piece.positions(bytes);
            self.load_budget = self.load_budget.saturating_sub(1);
            if usage == Usage::Store || self.load_budget == 0 {
                self.pieces.enter(key, Phase::Open);
            }
            if usage != Usage::Store && !self.reported.contains(&(caller, key.buffer)) {
                let new = self.read(key, Side::Host, positions, usage);
                self.reported.extend(new.is_some().then_some((caller, key.buffer)));
                found = found.or(new);
            }
        }
        found
    }

    /// Takes in that a kernel is about to read poisoned bytes of `buffer`, which are the copies of
    /// the host's `bytes`.
    pub(crate) fn device_read(
        &mut self,
        buffer: &Buffer,
        bytes: &Range<u64>,
        usage: Usage,
    ) -> Option<Draft> {
        self.pieces.of(buffer, bytes).into_iter().find_map(|key| {
            let piece = self.pieces.get(key)?;
            let positions = piece.positions(bytes);
            if piece.state.suspect(Side::Device).first_in(positions.clone()).is_none() {
                // A hook has poisoned them, as the copy of unwritten bytes.
                self.pieces.reconcile(key, &[]);
            }
            Some(self.read(key, Side::Device, positions, usage)?.0)
        })
    }

    /// A piece's state may lag behind stores, but never behind what makes bytes suspect. So the copies
    /// need to be compared only if the read seems to be a finding.
    fn read(
        &mut self,
        key: Key,
        side: Side,
        positions: Range<usize>,
        usage: Usage,
    ) -> Option<Found> {
        let reading = if usage == Usage::Load { Reading::Value } else { Reading::Block };
        let (kind, _) = self.pieces.get(key)?.state.check_read(side, positions.clone(), reading)?;
        self.pieces.reconcile(key, &[]);
        if kind == Kind::StaleHost {
            self.pieces.get(key)?.ignore_attached_pointers();
            self.pieces.refresh(key);
        }
        let (mut draft, buffer) = self.check_read(key, side, positions, reading)?;
        draft.finding.touch = Some(Touch { is_write: false, is_on_host: side == Side::Host });
        Some((draft, buffer))
    }

    fn check_read(
        &mut self,
        key: Key,
        side: Side,
        positions: Range<usize>,
        reading: Reading,
    ) -> Option<Found> {
        let piece = self.pieces.get(key)?;
        let (kind, position) = piece.state.check_read(side, positions, reading)?;
        let (buffer, at) = (&piece.buffer, DeviceAddr::new(piece.device_start + position as u64));
        let mut draft =
            if kind == Kind::StaleHost { stale_host(buffer, at) } else { buffer.draft(kind, at) };
        if kind == Kind::StaleDevice {
            draft.host_write = piece.first_store.as_deref().copied();
        } else if kind == Kind::Uninitialized {
            draft.finding.copied_from.clone_from(&buffer.history().copied_from);
            draft.note_unwritten(piece.state.suspect(side), position);
        }
        Some((draft, Arc::clone(buffer)))
    }
}

/// A `stale-host` finding, with what changed the device's byte at `at`, and what kept it there.
fn stale_host(buffer: &Buffer, at: DeviceAddr) -> Draft {
    let history = buffer.history();
    let unmatched = history.holders.unmatched(&buffer.creation.operation.directive);
    let unmatched = unmatched.filter(|_| history.was_kept_from_copy).cloned();
    let routine = history.routine_write.as_ref().filter(|(bytes, _)| bytes.contains(&at.get()));
    let (routine, kernels) = (routine.map(|(_, stack)| **stack), history.kernels.clone());
    let is_kept_from_copy = history.was_exit_kept_from_copy && buffer.is_live();
    drop(history);
    let mut draft = match &unmatched {
        Some(holder) => buffer.draft_named_by(&holder.operation, holder.item, Kind::StaleHost, at),
        None => buffer.draft(Kind::StaleHost, at),
    };
    draft.finding.unmatched = unmatched.map(|holder| holder.operation.directive.clone());
    draft.finding.is_kept_from_copy = is_kept_from_copy;
    draft.finding.kernels = if routine.is_some() { Vec::new() } else { kernels };
    Draft { routine_write: routine, ..draft }
}
