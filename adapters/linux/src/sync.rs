//! Locks that never need the loader's lock.
//!
//! The first time that a thread blocks in `parking_lot` or in `std::sync::mpsc`, it registers the
//! destructor of a thread-local, and glibc takes the loader's lock for that. A library that
//! offloads from its constructor holds that lock, so it would wait for ever for such a thread. The
//! standard library's locks are plain futexes. These are those, without poisoning.

pub use std::sync::MutexGuard;
use std::sync::{self, PoisonError};
use std::time::Duration;

/// A lock that a panic leaves usable.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock, unless a thread has it.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(sync::TryLockError::Poisoned(guard)) => Some(guard.into_inner()),
            Err(sync::TryLockError::WouldBlock) => None,
        }
    }

    /// The value, which needs no locking because the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets threads wait until the value in a [`Mutex`] changes.
#[derive(Debug, Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    /// A condition variable for which nobody waits.
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    /// Wakes all waiters. It makes a system call even if there are none.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// Releases the lock and sleeps for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.0.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner)
    }

    /// Like [`Self::wait_while`], but it also returns once `limit` has passed.
    pub fn wait_while_for<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
        limit: Duration,
    ) -> MutexGuard<'a, T> {
        let waited = self.0.wait_timeout_while(guard, limit, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
