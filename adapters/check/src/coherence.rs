//! Stale and unwritten data: what each step, and each marked access, does to the pieces.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Coherence, Directive, Kind, Reading, Side, Touch};
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, HostAddr};
use offsim_ports::Stack;

use crate::buffers::Buffer;
use crate::draft::Draft;
use crate::memory::{HostMarks, addresses};
use crate::piece::{Phase, Piece};
use crate::pieces::{Key, Pieces, blocks};

/// The loads between two directives that may be spent on learning where the host first stores.
const PATIENCE: u32 = 4096;
/// A kernel's buffers up to this size are compared even if they are closed, which finds the stores
/// of code that is not instrumented.
const SMALL: u64 = 16 << 10;

#[derive(Debug)]
pub(crate) struct Watch {
    pub(crate) pieces: Pieces,
    /// Whether a released piece may stay. It would otherwise outlive its memory.
    sees_free: bool,
    patience: u32,
    /// The instructions that have had a finding since the last directive, with their buffers.
    blamed: HashSet<(u64, u64)>,
    pub(crate) last_kernel: Option<Directive>,
}

/// A copy between the host's `section` and a device.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    pub(crate) way: Way,
    pub(crate) section: &'a Section<HostAddr>,
    /// The buffer, if the copy is between the two copies of the same bytes.
    pub(crate) twin: Option<&'a Arc<Buffer>>,
}

impl Watch {
    pub(crate) fn new(marks: HostMarks, sees_free: bool) -> Self {
        Self {
            pieces: Pieces::new(marks),
            sees_free,
            patience: PATIENCE,
            blamed: HashSet::new(),
            last_kernel: None,
        }
    }

    /// Starts to watch a buffer whose copies were filled apart.
    pub(crate) fn compare_afresh(&mut self, buffer: &Arc<Buffer>) {
        let bytes = buffer.host.map(addresses).unwrap_or_default();
        self.pieces.of(buffer, &bytes).into_iter().for_each(|key| self.pieces.remove(key));
        self.pieces.add(buffer, &bytes, Coherence::equal);
        for key in self.pieces.of(buffer, &bytes) {
            if let Some(piece) = self.pieces.get(key) {
                piece.start_from_device();
            }
            self.pieces.reconcile(key, &[]);
        }
    }

    /// Comes both before and after a kernel that has `buffers`.
    pub(crate) fn around_kernel(&mut self, device: u32, buffers: &[Arc<Buffer>]) {
        for buffer in buffers.iter().filter(|buffer| buffer.span.len().get() <= SMALL) {
            self.pieces
                .of(buffer, &(0..u64::MAX))
                .into_iter()
                .for_each(|key| self.pieces.reconcile(key, &[]));
        }
        self.pieces.close(device);
        self.patience = PATIENCE;
        self.blamed.clear();
    }

    /// The runs of `section` that each piece has.
    fn runs(
        &mut self,
        section: &Section<HostAddr>,
        keys: Vec<Key>,
    ) -> Vec<(Key, Vec<Range<usize>>)> {
        let mut runs: Vec<_> = section.runs().map(addresses).flat_map(|run| blocks(&run)).collect();
        runs.sort_by_key(|run| run.start);
        let of_piece = |key: Key| {
            let piece = self.pieces.get(key)?;
            let near = runs[runs.partition_point(|run| run.end <= key.0)..].iter();
            let within: Vec<_> = near
                .take_while(|run| run.start < piece.host.end().get())
                .map(|run| piece.positions(run))
                .collect();
            (!within.is_empty()).then_some((key, within))
        };
        keys.into_iter().filter_map(of_piece).collect()
    }

    /// With `is_strict`, a copy of stale bytes is a finding.
    pub(crate) fn before_copy(&mut self, copy: Transfer<'_>, is_strict: bool) -> Option<Draft> {
        let (bytes, mut draft) = (addresses(copy.section.extent()), None);
        let keys = match copy.twin {
            _ if is_strict && copy.way == Way::ToDevice => self.pieces.overlapping(&bytes),
            Some(buffer) => self.pieces.of(buffer, &bytes),
            None => Vec::new(),
        };
        let source = if copy.way == Way::ToDevice { Side::Host } else { Side::Device };
        for (key, runs) in self.runs(copy.section, keys) {
            let is_replaced = self.pieces.get(key).is_some_and(|piece| {
                runs[0].len() == piece.host.len().as_usize()
                    && piece.rule.unwritten_bytes().is_empty()
            });
            if is_strict || !is_replaced {
                self.pieces.reconcile(key, &[]);
            }
            let judge = |run| self.judge(key, source, run, Reading::Block);
            draft = draft.or(runs.into_iter().filter(|_| is_strict).find_map(judge));
        }
        draft
    }

    pub(crate) fn after_copy(&mut self, Transfer { way, section, twin }: Transfer<'_>) {
        let bytes = addresses(section.extent());
        if let Some((buffer, awaited)) =
            twin.and_then(|it| Some((it, it.fate.awaited.lock().take()?)))
        {
            return self.pieces.add(buffer, &awaited, Coherence::equal);
        }
        let own = twin.map(|buffer| self.pieces.of(buffer, &bytes)).unwrap_or_default();
        // To the host's other pieces, it is a store like any other.
        let mut others =
            if way == Way::ToHost { self.pieces.overlapping(&bytes) } else { Vec::new() };
        others.retain(|key| twin.is_none_or(|buffer| buffer.id != key.1));
        for (key, runs) in self.runs(section, others) {
            self.pieces.reconcile(key, &runs);
        }
        for (key, runs) in self.runs(section, own) {
            let clock = self.pieces.clock;
            let Some(piece) = self.pieces.get(key) else { continue };
            let Some(host) = Piece::host_bytes(piece.host) else { continue };
            let had_marks = !piece.rule.suspect(Side::Device).is_empty();
            piece.rule.copied(way, &runs, &host);
            piece.known_at = clock;
            if had_marks {
                piece.mark_device();
            }
            if piece.rule.suspect(Side::Device).is_empty() {
                piece.writer = None;
            }
            self.pieces.enter(key, Phase::Closed);
        }
        self.blamed.clear();
    }

    /// The device's copy of the pointer at `at` now has a value of its own.
    pub(crate) fn attach(&mut self, buffer: &Buffer, at: HostAddr) {
        let bytes = at.get()..at.get() + ByteLen::POINTER.get();
        for key in self.pieces.of(buffer, &bytes) {
            if let Some(piece) = self.pieces.get(key) {
                let (pointer, had_marks) =
                    (piece.positions(&bytes), !piece.rule.suspect(Side::Device).is_empty());
                piece.rule.ignore(pointer);
                if had_marks {
                    piece.mark_device();
                }
            }
        }
    }

    /// Keeps the pieces of a released buffer that the host is stale in.
    pub(crate) fn release(&mut self, buffer: &Buffer) {
        for key in self.pieces.of(buffer, &(0..u64::MAX)) {
            let clock = self.pieces.clock;
            if self.pieces.get(key).is_some_and(|piece| piece.known_at != clock) {
                self.pieces.reconcile(key, &[]);
            }
            let keeps = self.sees_free && buffer.image.is_none();
            let Some(piece) =
                self.pieces.get(key).filter(|it| keeps && !it.rule.suspect(Side::Host).is_empty())
            else {
                self.pieces.remove(key);
                continue;
            };
            piece.is_orphan = true;
            let host = piece.host;
            // A loop that maps the same bytes again and again leaves only its last orphan.
            for older in
                self.pieces.overlapping(&addresses(host)).into_iter().filter(|&it| it != key)
            {
                if self.pieces.get(older).is_some_and(|it| it.is_orphan && host.contains(it.host)) {
                    self.pieces.remove(older);
                }
            }
            self.pieces.enter(key, Phase::Closed);
            self.pieces.enter(key, Phase::Open);
        }
    }

    /// The host is about to use marked `bytes`. `stack` is that of a store.
    pub(crate) fn host_access(
        &mut self,
        bytes: &Range<u64>,
        usage: Usage,
        caller: u64,
        stack: Option<Stack>,
    ) -> Option<Draft> {
        let keys = self.pieces.overlapping(bytes);
        if keys.is_empty() {
            // They are left over from a stack frame, or from memory that was unmapped.
            self.pieces.forget(bytes);
        }
        let mut draft = None;
        for key in keys {
            if self.pieces.get(key).is_some_and(|piece| piece.phase == Phase::Closed) {
                self.pieces.reconcile(key, &[]);
                self.pieces.enter(key, Phase::Watched);
            }
            let Some(piece) = self.pieces.get(key) else { continue };
            piece.writer = piece.writer.take().or_else(|| stack.map(Box::new));
            let positions = piece.positions(bytes);
            self.patience = self.patience.saturating_sub(1);
            if usage == Usage::Store || self.patience == 0 {
                self.pieces.enter(key, Phase::Open);
            }
            if usage != Usage::Store && !self.blamed.contains(&(caller, key.1)) {
                let found = self.read(key, Side::Host, positions, usage);
                self.blamed.extend(found.is_some().then_some((caller, key.1)));
                draft = draft.or(found);
            }
        }
        draft
    }

    /// A kernel is about to read marked bytes of `buffer`, whose host addresses are `bytes`.
    pub(crate) fn device_read(
        &mut self,
        buffer: &Buffer,
        bytes: &Range<u64>,
        usage: Usage,
    ) -> Option<Draft> {
        self.pieces.of(buffer, bytes).into_iter().find_map(|key| {
            let positions = self.pieces.get(key)?.positions(bytes);
            self.read(key, Side::Device, positions, usage)
        })
    }

    /// A piece's state may lag behind stores, but never behind what makes bytes suspect.
    fn read(
        &mut self,
        key: Key,
        side: Side,
        positions: Range<usize>,
        usage: Usage,
    ) -> Option<Draft> {
        let reading = if usage == Usage::Load { Reading::Value } else { Reading::Block };
        self.pieces.get(key)?.rule.judge(side, positions.clone(), reading)?;
        self.pieces.reconcile(key, &[]);
        let mut draft = self.judge(key, side, positions, reading)?;
        draft.finding.touch = Some(Touch { is_write: false, is_on_host: side == Side::Host });
        Some(draft)
    }

    fn judge(
        &mut self,
        key: Key,
        side: Side,
        positions: Range<usize>,
        reading: Reading,
    ) -> Option<Draft> {
        let piece = self.pieces.get(key)?;
        let (kind, position) = piece.rule.judge(side, positions, reading)?;
        let mut draft = piece
            .buffer
            .draft(kind, piece.buffer.on_device(HostAddr::new(key.0 + position as u64))?);
        if kind == Kind::StaleDevice {
            draft.host_write = piece.writer.as_deref().copied();
        } else if kind == Kind::StaleHost {
            draft.finding.kernels.clone_from(&piece.buffer.fate.kernels.lock());
            // A kernel also reaches globals, and what lies behind attached pointers.
            let is_unknown = draft.finding.kernels.is_empty();
            draft.finding.kernels.extend(self.last_kernel.clone().filter(|_| is_unknown));
        }
        Some(draft)
    }
}
