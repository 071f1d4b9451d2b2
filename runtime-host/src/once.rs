//! Doing work once, without a wait that can deadlock with the dynamic loader.
//!
//! A library's constructor runs under the loader's lock, and may offload. If it then waited for a
//! thread that needs that lock, neither would go on. Starting a device and loading an image can
//! both need the lock, in a backend or in libc, and no call tells whether the caller holds it.
//!
//! So nobody waits for such work without a limit. A thread that has waited too long does the work
//! itself. The first result to be ready is used, and the other is thrown away.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Far longer than the work usually takes, so that it is seldom done twice.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// A lock that only saves work. It does not guarantee exclusion.
#[derive(Debug, Default)]
pub(crate) struct AdvisoryLock(Mutex<()>);

impl AdvisoryLock {
    /// Takes the lock, or gives up after a while. The caller goes on in both cases.
    pub(crate) fn lock(&self) -> Option<MutexGuard<'_, ()>> {
        // A thread's first wait for any lock registers a thread-local destructor, for which libc
        // takes the loader's lock. This empty wait does that now, while the thread holds nothing.
        Condvar::new().wait_for(&mut Mutex::new(()).lock(), Duration::ZERO);
        self.0.try_lock_for(MAX_WAIT)
    }
}

/// As [`OnceLock::get_or_init`], for a `make` that may need the loader's lock. Threads that come
/// at the same time each run `make`, and so never wait for one another.
#[inline]
pub fn get_or_race<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
