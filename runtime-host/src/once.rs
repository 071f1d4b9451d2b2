//! Doing work once, without a wait that can deadlock with the dynamic loader.
//!
//! A library's constructor runs under the loader's lock, and may offload. If it then waited for a
//! thread that needs that lock, neither would go on. Starting a device and loading an image can
//! both need the lock, in a backend or in libc.
//!
//! So a constructor does not wait for such work without a limit. It does the work itself. The first
//! result to be ready is used, and the other is thrown away. Every other thread simply waits.

use std::sync::OnceLock;
use std::time::Duration;

use offsim_linux::loader_lock;
use offsim_linux::process::{Owner, thread_id};
use offsim_linux::sync::{Condvar, Mutex};

/// Far longer than the work usually takes, so that a constructor seldom repeats it.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// A lock that only saves work. It does not exclude a thread whose wait might never end.
#[derive(Debug, Default)]
pub(crate) struct AdvisoryLock {
    holder: Mutex<Option<Holder>>,
    released: Condvar,
}

#[derive(Clone, Copy, Debug)]
struct Holder {
    process: Owner,
    thread: u32,
}

/// Releases an [`AdvisoryLock`] when it is dropped.
pub(crate) struct AdvisoryGuard<'a>(&'a AdvisoryLock);

impl AdvisoryLock {
    /// Takes the lock, unless this thread must not wait for it. The caller goes on in both cases.
    pub(crate) fn lock(&self) -> Option<AdvisoryGuard<'_>> {
        let caller = Holder { process: Owner::this_process(), thread: thread_id() };
        // A tool's callback may come back here, and a forked child does not have the holder.
        let is_elsewhere = |holder: &mut Option<Holder>| {
            holder.is_some_and(|it| it.process.is_this_process() && it.thread != caller.thread)
        };
        let mut holder = self.released.wait_while_for(self.holder.lock(), is_elsewhere, MAX_WAIT);
        if is_elsewhere(&mut holder) {
            drop(holder);
            if loader_lock::is_held_by_caller() {
                return None;
            }
            holder = self.released.wait_while(self.holder.lock(), is_elsewhere);
        }
        if holder.is_some() {
            return None;
        }
        *holder = Some(caller);
        Some(AdvisoryGuard(self))
    }
}

impl Drop for AdvisoryGuard<'_> {
    fn drop(&mut self) {
        *self.0.holder.lock() = None;
        self.0.released.notify_all();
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
