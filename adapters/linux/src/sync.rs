//! Locks that never need the loader's lock.
//!
//! The first time that a thread blocks in `parking_lot` or in `std::sync::mpsc`, it registers the
//! destructor of a thread-local, and glibc takes the loader's lock for that. A library that
//! offloads from its constructor holds that lock, so it would wait for ever for such a thread. The
//! standard library's locks are plain futexes. These are those, without poisoning.

pub use std::sync::MutexGuard;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{self, PoisonError, RwLockReadGuard, RwLockWriteGuard};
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
    #[inline]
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

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock for many readers or one writer, which a panic leaves usable.
#[derive(Debug, Default)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    /// Waits until no thread writes.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until no thread reads or writes.
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets threads wait until the value in a [`Mutex`] changes.
#[derive(Debug, Default)]
pub struct Condvar {
    condition: sync::Condvar,
    /// It changes only under the mutex, so a thread that has changed the value sees every waiter.
    waiters: AtomicUsize,
}

impl Condvar {
    /// A condition variable for which nobody waits.
    pub const fn new() -> Self {
        Self { condition: sync::Condvar::new(), waiters: AtomicUsize::new(0) }
    }

    /// Wakes all waiters. If there are none, it makes no system call.
    #[inline]
    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) != 0 {
            self.condition.notify_all();
        }
    }

    /// Releases the lock and sleeps until the next notice. It may also return without one.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.as_waiter(|it| it.wait(guard))
    }

    /// Like [`Self::wait`], but it also returns once `limit` has passed.
    pub fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
        self.as_waiter(|it| it.wait_timeout(guard, limit)).0
    }

    /// Releases the lock and sleeps for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.as_waiter(|it| it.wait_while(guard, condition))
    }

    /// Like [`Self::wait_while`], but it also returns once `limit` has passed.
    pub fn wait_while_for<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
        limit: Duration,
    ) -> MutexGuard<'a, T> {
        self.as_waiter(|it| it.wait_timeout_while(guard, limit, condition)).0
    }

    fn as_waiter<T>(&self, wait: impl FnOnce(&sync::Condvar) -> sync::LockResult<T>) -> T {
        self.waiters.fetch_add(1, Relaxed);
        let woken = wait(&self.condition).unwrap_or_else(PoisonError::into_inner);
        self.waiters.fetch_sub(1, Relaxed);
        woken
    }
}
