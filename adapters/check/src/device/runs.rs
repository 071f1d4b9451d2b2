//! Letting an instruction walk along an array at almost no cost for each access.
//!
//! Once an instruction has used neighbouring elements, the search makes sure that the next few cannot clash.
//! They are its *run*. An access within the run only moves a mark in the instruction's [`Slot`], and the search
//! takes in all that the mark has passed as the run closes. That must happen before the thread does anything
//! but access memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::race::{Cells, Moment, Touch};
use offsim_ports::hooks::Slot;

const SLOTS: usize = 1 << 12;
/// The number of elements in a first run. Each further one is twice as long as what was used of the last.
const MIN_ELEMENTS: u64 = 16;

/// The slots of the instructions that have none of their own. Those whose addresses end alike share one.
static TABLE: [Slot; SLOTS] = [const { empty() }; SLOTS];

/// An instruction's place in its run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor(pub(super) &'static Slot);

/// The open runs, each with the first access in it.
#[derive(Debug, Default)]
pub(super) struct Runs(Vec<(Cursor, Touch)>);

const fn empty() -> Slot {
    const fn zero() -> AtomicU64 {
        AtomicU64::new(0)
    }
    Slot { caller: zero(), next: zero(), end: zero(), used: zero() }
}

impl Cursor {
    /// The cursor of the instruction whose hook returns to `caller`, and which may have its `own` slot.
    #[inline]
    pub(super) fn of(own: Option<&'static Slot>, caller: u64) -> Self {
        Self(own.unwrap_or(&TABLE[caller as usize % SLOTS]))
    }

    /// Takes in an access if it is the next in its instruction's run, and says whether it was.
    #[inline]
    pub(super) fn advance(self, touch: Touch) -> bool {
        let is_next = self.expects(touch)
            && touch.start < self.0.end.load(Relaxed)
            && self.0.caller.load(Relaxed) == touch.caller;
        if is_next {
            self.pass(touch);
        }
        is_next
    }

    #[inline]
    pub(super) fn is_open(self) -> bool {
        self.0.end.load(Relaxed) != 0
    }

    /// Whether an access comes right after the last.
    #[inline]
    pub(super) fn expects(self, touch: Touch) -> bool {
        self.0.next.load(Relaxed) == touch.start
    }

    /// Moves the mark past an access.
    #[inline]
    pub(super) fn pass(self, touch: Touch) {
        self.0.next.store(touch.start.wrapping_add(touch.len), Relaxed);
    }
}

impl Runs {
    /// Opens a run for the elements after `touch`, which `cells` has just taken in, if any cannot clash.
    pub(super) fn open(&mut self, cursor: Cursor, touch: Touch, cells: &Cells, now: &Moment) {
        let most = MIN_ELEMENTS.max(2 * cursor.0.used.load(Relaxed) / touch.len);
        if let count @ 1.. = cells.clear_after(touch, most, now) {
            let start = touch.start + touch.len;
            cursor.0.caller.store(touch.caller, Relaxed);
            cursor.0.end.store(start + count * touch.len, Relaxed);
            self.0.push((cursor, Touch { start, ..touch }));
        }
    }

    /// Closes the run that `cursor` is in.
    pub(super) fn close(&mut self, cursor: Cursor, cells: &mut Cells, now: &Moment) {
        if let Some(position) = self.0.iter().position(|(it, _)| std::ptr::eq(it.0, cursor.0)) {
            close(self.0.swap_remove(position), cells, now);
        }
    }

    #[inline]
    pub(super) fn close_all(&mut self, cells: &mut Cells, now: &Moment) {
        while let Some(run) = self.0.pop() {
            close(run, cells, now);
        }
    }
}

fn close((Cursor(slot), first): (Cursor, Touch), cells: &mut Cells, now: &Moment) {
    let (next, end) = (slot.next.load(Relaxed), slot.end.load(Relaxed));
    slot.end.store(0, Relaxed);
    let len = next.clamp(first.start, end) - first.start;
    // A run ends with its page, which says nothing about the length of the loop.
    let least = if next == end { slot.used.load(Relaxed) } else { 0 };
    slot.used.store(len.max(least), Relaxed);
    cells.remember_run(Touch { len, ..first }, now);
}
