//! Waiting for the other side, by spinning or by sleeping.
//!
//! Spinning answers in a tenth of a microsecond where a futex takes tens. But it takes a core,
//! which a busy machine or the kernel's own threads may need more. So a waiter spins only while
//! its peer is on another core and recent spins have paid.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

/// Longer than it takes to wake a sleeping peer, or the two would never both be awake.
const SPIN_LIMIT: Duration = Duration::from_micros(100);
/// The most waits that go straight to sleep before spinning is tried again.
const MAX_BACKOFF: u32 = 256;

/// The bit of [`Bell::state`] that says that somebody may be asleep.
const SLEEPERS: u32 = 1;

/// Wakes those who wait for a condition in shared memory.
#[repr(C, align(64))]
pub(crate) struct Bell {
    /// [`SLEEPERS`], below a count of wake-ups. Adding one clears the bit and changes the count.
    state: AtomicU32,
    /// The core on which the bell was last rung, plus one.
    ringer: AtomicU32,
}

impl Bell {
    /// Call after making a condition true. It makes no system call unless somebody sleeps.
    #[inline]
    pub(crate) fn ring(&self) {
        // Writing only a change keeps this cache line shared.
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

    #[cold]
    fn wake(&self) {
        let _ = self
            .state
            .fetch_update(SeqCst, SeqCst, |state| Some((state | SLEEPERS).wrapping_add(1)));
        let _ = futex::wake(&self.state, Flags::empty(), i32::MAX.cast_unsigned());
    }

    /// Returns once `condition` holds.
    #[inline]
    pub(crate) fn wait(&self, patience: &Patience, condition: impl Fn() -> bool) {
        if condition() {
            return;
        }
        if self.ringer.load(Relaxed) != current_core() && patience.allows_spinning() {
            let has_paid = spin(&condition);
            patience.learn(has_paid);
            if has_paid {
                return;
            }
        }
        loop {
            let state = self.state.fetch_or(SLEEPERS, SeqCst) | SLEEPERS;
            // HANDSHAKE: see `ring`.
            fence(SeqCst);
            if condition() {
                return;
            }
            let _ =
                futex::wait(&self.state, Flags::empty(), state, patience.longest_sleep.as_ref());
            if condition() {
                return;
            }
        }
    }
}

#[inline]
fn current_core() -> u32 {
    // SAFETY: it has no conditions. It reads a word that the kernel keeps up to date.
    unsafe { libc::sched_getcpu() }.cast_unsigned().wrapping_add(1)
}

#[inline]
fn spin(condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        // The clock costs more than a poll, and a quick answer never needs it.
        for _ in 0..64 {
            if condition() {
                return true;
            }
            spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN_LIMIT {
            return false;
        }
    }
}

/// One waiter's memory of whether spinning pays. Each spin in vain doubles the number of waits
/// that go without. Threads that share one may lose updates, which only changes a guess.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    backoff: AtomicU32,
    waits_to_skip: AtomicU32,
    longest_sleep: Option<Timespec>,
}

impl Patience {
    /// For a waiter who must not hang even if the peer has scribbled on the bell.
    pub(crate) fn distrustful() -> Self {
        Self { longest_sleep: Some(Timespec { tv_sec: 1, tv_nsec: 0 }), ..Self::default() }
    }

    #[inline]
    fn allows_spinning(&self) -> bool {
        let to_skip = self.waits_to_skip.load(Relaxed);
        self.waits_to_skip.store(to_skip.saturating_sub(1), Relaxed);
        to_skip == 0
    }

    #[inline]
    fn learn(&self, has_paid: bool) {
        let backoff = self.backoff.load(Relaxed);
        if has_paid {
            self.backoff.store(backoff / 2, Relaxed);
        } else {
            self.waits_to_skip.store(backoff, Relaxed);
            self.backoff.store((2 * backoff + 1).min(MAX_BACKOFF), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_skipped(patience: &Patience) -> usize {
        std::iter::repeat_with(|| patience.allows_spinning()).take_while(|spins| !spins).count()
    }

    #[test]
    fn spinning_in_vain_backs_off_and_one_success_resumes_it() {
        let patience = Patience::default();
        let skipped = [(); 11].map(|()| {
            patience.learn(false);
            waits_skipped(&patience)
        });
        assert_eq!(skipped, [0, 1, 3, 7, 15, 31, 63, 127, 255, 256, 256]);
        patience.learn(true);
        assert_eq!(waits_skipped(&patience), 0);
    }
}
