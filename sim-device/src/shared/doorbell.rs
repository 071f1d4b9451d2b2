//! Waiting for the other side, by spinning or by sleeping.
//!
//! Spinning answers in a tenth of a microsecond where a futex takes tens. But it takes a core,
//! which a busy machine or the kernel's own threads may need more. So a waiter spins only while
//! its peer is on another core and recent spins have paid.
//!
//! If the peer is on the same core and the process has only that one, the waiter yields, which
//! takes half the system calls of sleeping. It stops yielding for a while if that has let other
//! programs run instead. If the process has more cores, the waiter sleeps, because only a wake-up
//! makes Linux move one of the two to a core of its own.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::spin_budget::SpinBudget;
use super::sync::{
    AtomicU32, current_core, fence, has_one_core, sleep_on, spin, wake_all, yield_core,
};

/// The bit of [`Doorbell::state`] that says that somebody may be asleep.
const SLEEPERS: u32 = 1;

/// Wakes the threads, of either process, that wait for a condition in shared memory.
#[repr(C, align(64))]
pub(crate) struct Doorbell {
    /// The lowest bit is [`SLEEPERS`], and the others count wake-ups. Adding one while that bit is
    /// set clears it and changes the count.
    state: AtomicU32,
    /// The core on which the doorbell was last rung, plus one.
    ringer: AtomicU32,
}

impl Doorbell {
    /// Call after making a condition true. It makes no system call unless somebody sleeps.
    #[inline]
    pub(crate) fn ring(&self) {
        // The store is skipped if it would change nothing, so that both cores keep the cache line.
        let core = current_core();
        if self.ringer.load(Relaxed) != core {
            self.ringer.store(core, Relaxed);
        }
        // HANDSHAKE: either we see the sleeper's bit, or the sleeper sees the condition.
        fence(SeqCst);
        if self.state.load(Relaxed) & SLEEPERS != 0 {
            self.wake();
        }
    }

    /// Wakes the sleepers, even if a kernel has overwritten the bit that records them.
    #[cold]
    pub(crate) fn wake(&self) {
        let _ = self
            .state
            .fetch_update(SeqCst, SeqCst, |state| Some((state | SLEEPERS).wrapping_add(1)));
        wake_all(&self.state);
    }

    /// Returns once `condition` holds.
    #[inline]
    pub(crate) fn wait(&self, budget: &SpinBudget, condition: impl Fn() -> bool) {
        if !self.holds_soon(budget, &condition) {
            while !self.sleep(budget.longest_sleep, &condition) {}
        }
    }

    /// Returns once `condition` holds, or after about `limit`.
    #[inline]
    pub(crate) fn wait_briefly(
        &self,
        budget: &SpinBudget,
        limit: Duration,
        condition: impl Fn() -> bool,
    ) {
        if !self.holds_soon(budget, &condition) {
            let start = Instant::now();
            let left = || limit.checked_sub(start.elapsed());
            while left().is_some_and(|left| !self.sleep(Some(left), &condition)) {}
        }
    }

    /// Spins or yields for a moment if that pays, and says whether `condition` holds.
    #[inline]
    fn holds_soon(&self, budget: &SpinBudget, condition: impl Fn() -> bool) -> bool {
        if condition() {
            return true;
        }
        if self.ringer.load(Relaxed) == current_core() {
            if has_one_core() && budget.allows_yielding() {
                budget.learn_of_yield(yield_core(&condition));
            }
        } else if budget.allows_spinning() {
            budget.learn(spin(&condition));
        }
        condition()
    }

    /// Sleeps until the next ring, or for `limit`, and says whether `condition` holds.
    fn sleep(&self, limit: Option<Duration>, condition: impl Fn() -> bool) -> bool {
        let state = self.state.fetch_or(SLEEPERS, SeqCst) | SLEEPERS;
        // HANDSHAKE: pairs with the fence in `ring`.
        fence(SeqCst);
        condition() || {
            sleep_on(&self.state, state, limit);
            condition()
        }
    }
}
