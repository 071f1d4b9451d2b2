//! Letting an instruction walk along an array at almost no cost for each access.
//!
//! Once an instruction has used neighbouring elements, the search makes sure that the next few cannot clash.
//! They are its *run*. An access within the run only moves a mark, and the search takes in all that the mark has
//! passed as the run closes. That must happen before the thread does anything but access memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::race::{Cells, Moment, Touch};

const SLOTS: usize = 1 << 12;
/// The number of elements in a first run. Each further one is twice as long as what was used of the last.
const MIN_ELEMENTS: u64 = 16;

/// The state of the instructions whose addresses end alike. Only the thread that has the turn uses it.
#[repr(align(32))]
pub(super) struct Slot {
    /// The return address of the hook that has the run.
    caller: AtomicU64,
    /// The address after the latest access.
    next: AtomicU64,
    /// The end of the run, or zero if none is open.
    end: AtomicU64,
    /// How many bytes the last run had used as it closed.
    used: AtomicU64,
}

static TABLE: [Slot; SLOTS] = [const { Slot::new() }; SLOTS];

/// The open runs, each as the first access in it.
#[derive(Debug, Default)]
pub(super) struct Runs(Vec<Touch>);

impl Slot {
    const fn new() -> Self {
        const fn zero() -> AtomicU64 {
            AtomicU64::new(0)
        }
        Self { caller: zero(), next: zero(), end: zero(), used: zero() }
    }

    #[inline]
    pub(super) fn of(caller: u64) -> &'static Self {
        &TABLE[caller as usize % SLOTS]
    }

    /// Takes in an access if it is the next in its instruction's run, and says whether it was.
    #[inline]
    pub(super) fn advance(&self, touch: Touch) -> bool {
        let is_next = self.expects(touch)
            && touch.start < self.end.load(Relaxed)
            && self.caller.load(Relaxed) == touch.caller;
        if is_next {
            self.pass(touch);
        }
        is_next
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.end.load(Relaxed) != 0
    }

    /// Whether an access comes right after the last.
    #[inline]
    pub(super) fn expects(&self, touch: Touch) -> bool {
        self.next.load(Relaxed) == touch.start
    }

    /// Moves the mark past an access.
    #[inline]
    pub(super) fn pass(&self, touch: Touch) {
        self.next.store(touch.start.wrapping_add(touch.len), Relaxed);
    }
}

impl Runs {
    /// Opens a run for the elements after `touch`, which `cells` has just taken in, if any cannot clash.
    pub(super) fn open(&mut self, touch: Touch, cells: &Cells, now: &Moment) {
        let slot = Slot::of(touch.caller);
        let most = MIN_ELEMENTS.max(2 * slot.used.load(Relaxed) / touch.len);
        if let count @ 1.. = cells.clear_after(touch, most, now) {
            let start = touch.start + touch.len;
            slot.caller.store(touch.caller, Relaxed);
            slot.end.store(start + count * touch.len, Relaxed);
            self.0.push(Touch { start, ..touch });
        }
    }

    /// Closes the run that `slot` has.
    pub(super) fn close(&mut self, slot: &Slot, cells: &mut Cells, now: &Moment) {
        if let Some(position) = self.0.iter().position(|it| it.caller == slot.caller.load(Relaxed))
        {
            close(self.0.swap_remove(position), cells, now);
        }
    }

    #[inline]
    pub(super) fn close_all(&mut self, cells: &mut Cells, now: &Moment) {
        while let Some(first) = self.0.pop() {
            close(first, cells, now);
        }
    }
}

fn close(first: Touch, cells: &mut Cells, now: &Moment) {
    let slot = Slot::of(first.caller);
    let (next, end) = (slot.next.load(Relaxed), slot.end.load(Relaxed));
    slot.end.store(0, Relaxed);
    let len = next.clamp(first.start, end) - first.start;
    // A run ends with its page, which says nothing about the length of the loop.
    let least = if next == end { slot.used.load(Relaxed) } else { 0 };
    slot.used.store(len.max(least), Relaxed);
    cells.remember_run(Touch { len, ..first }, now);
}
