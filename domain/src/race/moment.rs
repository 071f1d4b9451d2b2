//! The running thread's place in the order.

use crate::order::Clock;

/// A stretch of one thread's work, and all that comes before it. Stamp 0 stands for no access at all.
#[derive(Clone, Debug)]
pub struct Moment {
    /// The stretch's own stamp, which is greater than any other.
    pub stamp: u32,
    /// The clock has every stamp below this one.
    known_below: u32,
    /// The clock has no stamp from this one on.
    unknown_from: u32,
    clock: Clock,
}

impl Moment {
    /// The stretch with this `stamp`, which comes after all that `clock` knows.
    pub fn new(stamp: u32, clock: &Clock) -> Self {
        let runs = clock.runs();
        let known_below = runs.first().filter(|it| it.start <= 1).map_or(1, |it| it.end as u32);
        let unknown_from = runs.last().map_or(1, |it| it.end as u32);
        Self { stamp, known_below, unknown_from, clock: clock.clone() }
    }

    /// Whether an access with this `stamp` comes before the present ones.
    #[inline]
    pub fn follows(&self, stamp: u32) -> bool {
        self.follows_at_a_glance(stamp).unwrap_or_else(|| self.clock.contains(stamp.into()))
    }

    /// Whether a present read takes the place of a cell's `read`. It may have come before a present `write`,
    /// which then stands for both.
    #[inline]
    pub(super) fn replaces_read(&self, write: u32, read: u32) -> bool {
        write != self.stamp && read != self.stamp && self.follows(read)
    }

    /// How many of the first `stamps` come before the present accesses, as far as a glance tells.
    pub(super) fn count_clearly_over(&self, stamps: &[u32]) -> usize {
        let is_over = |&stamp: &u32| stamp < self.known_below || stamp == self.stamp;
        // A loop that cannot end early is vectorised.
        if stamps.iter().fold(true, |all, stamp| all & is_over(stamp)) {
            return stamps.len();
        }
        stamps.iter().take_while(|stamp| is_over(stamp)).count()
    }

    /// Does as [`follows`](Self::follows), unless it takes a search of the clock.
    #[inline]
    pub(super) fn follows_at_a_glance(&self, stamp: u32) -> Option<bool> {
        let is_known = stamp < self.known_below || stamp == self.stamp;
        (is_known || stamp >= self.unknown_from).then_some(is_known)
    }
}
