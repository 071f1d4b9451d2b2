//! The uses that later ones are compared with.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offsim_domain::order::{Clock, Ranges};

use super::uses::{Reason, Space, Use};
use crate::draft::Draft;

/// The most uses of operations that are kept. Past that, the oldest are taken to be over.
const MAX_USES: usize = 4096;
/// The most stores of the host's that are kept. The checker hears of only some of them anyway.
const MAX_HOST_STORES: usize = 256;

/// The number of this process's histories that have any use. Every `free` reads this, with no lock.
static BUSY_HISTORIES: AtomicUsize = AtomicUsize::new(0);

/// Whether any checker of this process has a use in its history.
pub(crate) fn has_history() -> bool {
    BUSY_HISTORIES.load(Relaxed) != 0
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// The oldest is the first.
    uses: VecDeque<Use>,
    /// Whether the history is among [`BUSY_HISTORIES`].
    is_busy: bool,
    /// Whether a use was dropped for want of room.
    pub(crate) has_overflowed: bool,
}

impl History {
    /// The finding that one author's `uses`, which come after `clock`, make with the history.
    pub(crate) fn check(&self, uses: &[Use], clock: &Clock) -> Option<Draft> {
        self.clash(uses, clock).map(|(new, old, address)| new.finding_with(old, address))
    }

    /// One of `uses`, the latest use in the history that one of them conflicts with, and a byte of both.
    pub(crate) fn clash<'a>(
        &'a self,
        uses: &'a [Use],
        clock: &Clock,
    ) -> Option<(&'a Use, &'a Use, u64)> {
        let author = &uses.first().filter(|it| !it.author.is_reported())?.author;
        let is_open = |old: &&Use| {
            old.stamp() != author.issue.stamp
                && !old.author.is_reported()
                && !clock.contains(old.stamp())
        };
        self.uses.iter().rev().filter(is_open).find_map(|old| {
            // A new mapping's buffer is not the one that earlier kernels had.
            let mut new = uses.iter().filter(|new| new.reason != Reason::Fill);
            new.find_map(|new| Some((new, old, new.clash_with(old)?)))
        })
    }

    /// Adds a use that comes after `clock`. It takes the place of those that it follows and covers,
    /// since whatever is not ordered after one of them is not ordered after it either.
    pub(crate) fn add(&mut self, new: Use, clock: &Clock) {
        let is_covered = |old: &&mut Use| {
            old.space == new.space
                && new.mode.covers(old.mode)
                && (new.reason == Reason::Asked || new.reason == old.reason)
                && new.author.directive.is_some()
                && clock.contains(old.stamp())
        };
        self.uses.iter_mut().filter(is_covered).for_each(|old| old.bytes.remove(&new.bytes));
        if new.author.is_access() {
            let mut stores = (0..self.uses.len()).filter(|&at| self.uses[at].author.is_access());
            if let Some(oldest) = stores.next().filter(|_| stores.count() >= MAX_HOST_STORES) {
                self.uses.remove(oldest);
            }
        }
        self.uses.push_back(new);
        self.retain(|_| true);
        if self.uses.len() > MAX_USES {
            self.has_overflowed |= self.uses.pop_front().is_some_and(|it| !it.author.is_reported());
        }
    }

    /// Drops the uses that `clock` knows, because all later work comes after it.
    pub(crate) fn retire(&mut self, clock: &Clock) {
        self.retain(|old| !clock.contains(old.stamp()));
    }

    /// Forgets the host's `bytes`, and their copies, because they are about to be another object's.
    pub(crate) fn forget(&mut self, bytes: &Range<u64>) {
        self.forget_where(bytes, |_| true);
    }

    /// Forgets `bytes` of a device's.
    pub(super) fn forget_on_device(&mut self, device: u32, bytes: &Range<u64>) {
        self.forget_where(bytes, |old| old.space == Space::Device(device));
    }

    /// Forgets the first copy into a mapping that has these `bytes`, if `is_meant` says so of whether
    /// that copy is asynchronous.
    pub(super) fn forget_fill(
        &mut self,
        device: u32,
        bytes: &Range<u64>,
        is_meant: impl Fn(bool) -> bool,
    ) {
        self.forget_where(bytes, |old| {
            (old.space, old.reason) == (Space::Device(device), Reason::Fill)
                && is_meant(old.author.is_asynchronous())
        });
    }

    fn forget_where(&mut self, bytes: &Range<u64>, is_meant: impl Fn(&Use) -> bool) {
        let bytes = Ranges::from(bytes.clone());
        self.uses.iter_mut().filter(|old| is_meant(old)).for_each(|old| old.bytes.remove(&bytes));
        self.retain(|_| true);
    }

    /// Whether a use has any of `bytes`, on either side.
    pub(crate) fn has_any(&self, bytes: &Range<u64>) -> bool {
        self.uses.iter().any(|old| old.bytes.within(bytes.clone()).next().is_some())
    }

    /// Takes in that the host has used `bytes` after `clock`, and says whether some bytes need no
    /// guard any more.
    pub(crate) fn note_ordered_access(&mut self, bytes: &Range<u64>, clock: &Clock) -> bool {
        let is_ordered = |old: &&mut Use| {
            old.is_guarded()
                && clock.contains(old.stamp())
                && old.bytes.within(bytes.clone()).next().is_some()
        };
        self.uses.iter_mut().filter(is_ordered).fold(false, |is_spent, old| {
            old.patience -= 1;
            is_spent || old.patience == 0
        })
    }

    /// The host's bytes whose accesses must come to the checker.
    pub(crate) fn guarded(&self) -> Ranges {
        let guarded = self.uses.iter().filter(|old| old.is_guarded());
        guarded.flat_map(|old| old.bytes.runs().iter().cloned()).collect()
    }

    fn retain(&mut self, is_kept: impl Fn(&Use) -> bool) {
        self.uses.retain(|old| !old.bytes.is_empty() && is_kept(old));
        match (std::mem::replace(&mut self.is_busy, !self.uses.is_empty()), self.is_busy) {
            (false, true) => _ = BUSY_HISTORIES.fetch_add(1, Relaxed),
            (true, false) => _ = BUSY_HISTORIES.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
