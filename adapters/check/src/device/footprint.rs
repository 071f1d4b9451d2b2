//! The bytes that each instruction of a kernel accesses.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::check::Accessed;
use offsim_domain::check::shadow::Mode;
use offsim_domain::order::Ranges;
use offsim_linux::sync::Mutex;
use rustc_hash::FxHashMap;

use crate::draft::frame_at;

const SLOTS: usize = 1 << 10;
const MODES: [Mode; 4] = [Mode::Read, Mode::Write, Mode::AtomicRead, Mode::AtomicWrite];

/// One thread's accesses. Only that thread changes it while a kernel runs.
struct Recorder {
    /// The run that each instruction is extending. Most accesses go no further than this.
    slots: [Slot; SLOTS],
    /// The address of the latest access if that was an atomic load, or else zero.
    atomic_load: AtomicU64,
    finished: Mutex<Finished>,
}

#[derive(Default)]
struct Slot {
    /// The return address of the instruction's hook, and its mode. It is zero if the slot is free.
    key: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

#[derive(Default)]
struct Finished {
    runs: FxHashMap<u64, Runs>,
    /// The positions of the slots that are not free.
    used: Vec<usize>,
}

/// Runs in any order, which are merged whenever their number has doubled.
#[derive(Default)]
struct Runs {
    list: Vec<Range<u64>>,
    merged: usize,
}

/// Each thread that has ever been traced has one. OpenMP's libraries keep their threads.
static RECORDERS: Mutex<Vec<&Recorder>> = Mutex::new(Vec::new());

thread_local!(static RECORDER: Cell<Option<&'static Recorder>> = const { Cell::new(None) });

/// Takes in an access to a buffer by the code that returns to `caller`.
pub extern "C" fn traced(start: u64, len: u64, caller: u64, mode: Mode) {
    let recorder = RECORDER.get().unwrap_or_else(Recorder::for_this_thread);
    // clang shows each atomic load a second time, as an ordinary one.
    let is_repeated = mode == Mode::Read && recorder.atomic_load.load(Relaxed) == start;
    recorder.atomic_load.store(if mode == Mode::AtomicRead { start } else { 0 }, Relaxed);
    if is_repeated {
        return;
    }
    let (key, end) = (caller << 2 | mode as u64, start.saturating_add(len));
    let position = (caller ^ caller >> 10) as usize % SLOTS;
    let slot = &recorder.slots[position];
    let known = slot.start.load(Relaxed)..slot.end.load(Relaxed);
    if slot.key.load(Relaxed) == key && start <= known.end && known.start <= end {
        slot.start.store(known.start.min(start), Relaxed);
        slot.end.store(known.end.max(end), Relaxed);
    } else {
        recorder.start_run(position, key, start..end);
    }
}

/// What all threads have accessed since the last call, in the order of the instructions' addresses.
pub(super) fn take() -> Vec<Accessed> {
    let mut all = std::collections::BTreeMap::<u64, Vec<Range<u64>>>::new();
    for recorder in RECORDERS.lock().iter() {
        let mut finished = recorder.finished.lock();
        for position in std::mem::take(&mut finished.used) {
            finished.empty(&recorder.slots[position]);
        }
        finished.runs.drain().for_each(|(key, runs)| all.entry(key).or_default().extend(runs.list));
    }
    let accessed = |(key, runs): (u64, Vec<_>)| Accessed {
        frame: frame_at((key >> 2) - 1),
        mode: MODES[key as usize % MODES.len()],
        bytes: runs.into(),
    };
    all.into_iter().map(accessed).collect()
}

impl Recorder {
    #[cold]
    fn for_this_thread() -> &'static Self {
        let slots = std::array::from_fn(|_| Slot::default());
        let recorder = Self { slots, atomic_load: AtomicU64::new(0), finished: Mutex::default() };
        let recorder = &*Box::leak(Box::new(recorder));
        RECORDERS.lock().push(recorder);
        RECORDER.set(Some(recorder));
        recorder
    }

    #[inline(never)]
    fn start_run(&self, position: usize, key: u64, run: Range<u64>) {
        let (slot, mut finished) = (&self.slots[position], self.finished.lock());
        if !finished.empty(slot) {
            finished.used.push(position);
        }
        for (word, value) in [(&slot.key, key), (&slot.start, run.start), (&slot.end, run.end)] {
            word.store(value, Relaxed);
        }
    }
}

impl Finished {
    /// Takes the run out of `slot`, and says whether it had one.
    fn empty(&mut self, slot: &Slot) -> bool {
        let key @ 1.. = slot.key.load(Relaxed) else { return false };
        slot.key.store(0, Relaxed);
        let runs = self.runs.entry(key).or_default();
        runs.list.push(slot.start.load(Relaxed)..slot.end.load(Relaxed));
        if runs.list.len() > 2 * runs.merged + SLOTS {
            runs.list = Ranges::from(std::mem::take(&mut runs.list)).into();
            runs.merged = runs.list.len();
        }
        true
    }
}
