//! Learning whether to spin or to sleep.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// The most waits that go straight to sleep before spinning is tried again.
const MAX_BACKOFF: u32 = 256;
/// The most waits that go without yielding before it is tried again.
const MAX_YIELD_BACKOFF: u32 = 1 << 15;
/// The time that yielding in vain may cost each wait, on average.
const LOSS_PER_WAIT: Duration = Duration::from_nanos(250);

/// One waiter's record of whether spinning pays. Each spin in vain doubles the number of waits that
/// skip spinning. Threads that share a record may lose updates, which only changes a guess.
#[derive(Debug, Default)]
pub(crate) struct SpinBudget {
    backoff: AtomicU32,
    waits_to_skip: AtomicU32,
    yields_to_skip: AtomicU32,
    pub(super) longest_sleep: Option<Duration>,
}

impl SpinBudget {
    /// For a waiter that must not hang even if a kernel has overwritten the doorbell.
    pub(crate) fn with_sleep_limit() -> Self {
        Self { longest_sleep: Some(Duration::from_secs(1)), ..Self::default() }
    }

    #[inline]
    pub(super) fn allows_spinning(&self) -> bool {
        count_down(&self.waits_to_skip)
    }

    pub(super) fn allows_yielding(&self) -> bool {
        count_down(&self.yields_to_skip)
    }

    /// A yield may give another program a whole time slice. Enough waits then skip yielding that
    /// the time which was `lost` costs each of them little.
    pub(super) fn learn_of_yield(&self, lost: Duration) {
        let to_skip = (lost.as_nanos() / LOSS_PER_WAIT.as_nanos()).min(MAX_YIELD_BACKOFF.into());
        self.yields_to_skip.store(to_skip as u32, Relaxed);
    }

    #[inline]
    pub(super) fn learn(&self, has_paid: bool) {
        let backoff = self.backoff.load(Relaxed);
        if has_paid {
            self.backoff.store(backoff / 2, Relaxed);
        } else {
            self.waits_to_skip.store(backoff, Relaxed);
            self.backoff.store((2 * backoff + 1).min(MAX_BACKOFF), Relaxed);
        }
    }
}

/// Takes one off `count`, and says whether it was 0 already.
#[inline]
fn count_down(count: &AtomicU32) -> bool {
    let left = count.load(Relaxed);
    count.store(left.saturating_sub(1), Relaxed);
    left == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_skipped(budget: &SpinBudget) -> usize {
        std::iter::repeat_with(|| budget.allows_spinning()).take_while(|spins| !spins).count()
    }

    #[test]
    fn spinning_in_vain_backs_off_and_one_success_resumes_it() {
        let budget = SpinBudget::default();
        let skipped = [(); 11].map(|()| {
            budget.learn(false);
            waits_skipped(&budget)
        });
        assert_eq!(skipped, [0, 1, 3, 7, 15, 31, 63, 127, 255, 256, 256]);
        budget.learn(true);
        assert_eq!(waits_skipped(&budget), 0);
    }

    #[test]
    fn yielding_pauses_in_proportion_to_the_time_that_it_lost() {
        let budget = SpinBudget::default();
        let skipped = [0, 1, 1000].map(|millis| {
            budget.learn_of_yield(Duration::from_millis(millis));
            std::iter::repeat_with(|| budget.allows_yielding()).take_while(|it| !it).count()
        });
        assert_eq!(skipped, [0, 4000, 32_768]);
    }
}
