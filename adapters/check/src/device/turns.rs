//! Letting a kernel's threads run one at a time.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use offsim_linux::thread::{current_handle, sleep_on, wake_all};

/// What a thread waits under: its team's identity, which is an address, and its number there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Seat(u64);

impl Seat {
    /// All threads may run, and none has the value.
    const EVERYBODY: Self = Self(u64::MAX);

    pub(super) fn new(team: usize, index: u32) -> Self {
        Self((team as u64) << 16 | u64::from(index as u16))
    }

    /// The seat of the thread that waits for the end of `team`.
    pub(super) fn after(team: usize) -> Self {
        Self::new(team, u16::MAX.into())
    }
}

/// A value that belongs to the thread whose turn it is.
pub(super) struct Turns<T> {
    value: UnsafeCell<Option<T>>,
    /// The handle of the thread whose turn it is. It is zero between turns, and while the value is in use.
    holder: AtomicU64,
    /// The seat that was last given the turn.
    next: AtomicU64,
    /// Threads sleep on these, so that a turn wakes few that it is not for.
    bells: [AtomicU32; 61],
}

// SAFETY: only the thread in `holder` uses the value, and a turn passes by a release and an acquisition.
unsafe impl<T: Send> Sync for Turns<T> {}

impl<T> Turns<T> {
    pub(super) const fn new() -> Self {
        Self {
            value: UnsafeCell::new(None),
            holder: AtomicU64::new(0),
            next: AtomicU64::new(Seat::EVERYBODY.0),
            bells: [const { AtomicU32::new(0) }; 61],
        }
    }

    /// Gives the calling thread the first turn at `value`, runs `work`, and takes the value back.
    ///
    /// # Safety
    /// No other thread is in this function. Every thread that waits for a turn meanwhile does so on behalf
    /// of `work`, under a seat of its own, and is done before `work` returns.
    pub(super) unsafe fn run(&self, value: T, work: impl FnOnce()) -> Option<T> {
        // SAFETY: no thread has the turn, and the caller rules out another in this function.
        unsafe { *self.value.get() = Some(value) };
        self.next.store(Seat::default().0, Relaxed);
        self.holder.store(current_handle(), Relaxed);
        work();
        self.holder.store(0, Relaxed);
        self.next.store(Seat::EVERYBODY.0, Relaxed);
        // SAFETY: the other threads are done, and this one is not within `with`.
        unsafe { (*self.value.get()).take() }
    }

    /// Whether it is the calling thread's turn.
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.holder.load(Relaxed) == current_handle()
    }

    /// Runs `body` on the value, if it is the calling thread's turn. It is not while `body` runs, so the
    /// `malloc` and the `free` that `body` calls do not come back in.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "each access of a kernel comes here")]
    pub(super) fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> Option<R> {
        let this = current_handle();
        if self.holder.load(Relaxed) != this {
            return None;
        }
        self.holder.store(0, Relaxed);
        // SAFETY: this thread has the turn, which only it can pass on, and has no other reference.
        let result = unsafe { (*self.value.get()).as_mut() }.map(body);
        self.holder.store(this, Relaxed);
        result
    }

    /// Passes the calling thread's turn to `seat`. With no seat, the turns end, and all threads run freely.
    pub(super) fn pass(&self, seat: Option<Seat>) {
        if !self.is_held() {
            return;
        }
        self.holder.store(0, Relaxed);
        self.next.store(seat.unwrap_or(Seat::EVERYBODY).0, Release);
        for bell in seat.map_or(&self.bells[..], |seat| std::slice::from_ref(self.bell(seat))) {
            bell.fetch_add(1, Release);
            wake_all(bell);
        }
    }

    /// Waits until `seat` has the turn, or the turns have ended.
    pub(super) fn wait(&self, seat: Seat) {
        loop {
            let rung = self.bell(seat).load(Acquire);
            match Seat(self.next.load(Acquire)) {
                Seat::EVERYBODY => return,
                next if next == seat => return self.holder.store(current_handle(), Relaxed),
                _ => sleep_on(self.bell(seat), rung, None),
            }
        }
    }

    fn bell(&self, seat: Seat) -> &AtomicU32 {
        &self.bells[seat.0 as usize % self.bells.len()]
    }
}
