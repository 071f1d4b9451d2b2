//! What is known to be over at some moment, and the places where tasks pass that on.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ranges::Ranges;

/// The stamps of the events that happen before some moment. Copies share their storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    stamps: Option<Arc<Ranges>>,
    is_widened: bool,
}

impl Clock {
    /// The most runs of stamps that a clock keeps apart. Past that it takes the oldest events in its
    /// gaps to be over too, which may hide a bug and never invents one.
    pub const MAX_RUNS: usize = 256;

    /// The runs of stamps, in order.
    pub fn runs(&self) -> &[Range<u64>] {
        self.stamps.as_ref().map_or(&[], |stamps| stamps.runs())
    }

    /// Whether the event with this stamp is over.
    pub fn contains(&self, stamp: u64) -> bool {
        self.stamps.as_ref().is_some_and(|stamps| stamps.contains(stamp))
    }

    /// Whether all that `other` knows is over.
    pub fn includes(&self, other: &Self) -> bool {
        let has = |theirs: &Arc<Ranges>| self.stamps.as_ref().is_some_and(|it| it.includes(theirs));
        other.stamps.as_ref().is_none_or(has)
    }

    /// Whether the clock has ever run into [`MAX_RUNS`](Self::MAX_RUNS), or has joined one that had.
    pub fn is_widened(&self) -> bool {
        self.is_widened
    }

    /// Takes in that the events with these stamps are over.
    pub fn insert(&mut self, stamps: Range<u64>) {
        if !stamps.is_empty() {
            self.change(|all| all.insert(stamps));
        }
    }

    /// Takes in all that `other` knows.
    pub fn join(&mut self, other: &Self) {
        self.is_widened |= other.is_widened;
        let Some(theirs) = &other.stamps else { return };
        match &self.stamps {
            Some(ours) if Arc::ptr_eq(ours, theirs) || ours.includes(theirs) => {}
            Some(ours) if !theirs.includes(ours) => self.change(|all| all.add(theirs)),
            _ => self.stamps = Some(Arc::clone(theirs)),
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Ranges)) {
        let stamps = Arc::make_mut(self.stamps.get_or_insert_default());
        change(stamps);
        self.is_widened |= stamps.widen_to(Self::MAX_RUNS);
    }
}

/// A place where tasks meet, such as a lock. All that came before a release there comes before
/// whatever follows a later acquisition. Copies are the same place.
#[derive(Clone, Debug, Default)]
pub struct Point(Arc<Mutex<Clock>>);

impl Point {
    /// Leaves what `clock` knows here.
    pub fn release(&self, clock: &Clock) {
        self.lock().join(clock);
    }

    /// Adds what was left here to `clock`.
    pub fn acquire(&self, clock: &mut Clock) {
        clock.join(&self.lock());
    }

    /// A number that no other point has while this one lives.
    pub(super) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn lock(&self) -> MutexGuard<'_, Clock> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
