//! The simulator's own threads in the host, which the program must not notice.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::time::Duration;

use offsim_linux::process::at_fork_in_child;
use offsim_linux::signal::unblock_crashes;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_linux::thread::{count_after_main_exited, spawn_quiet};

/// The number of running helpers.
static HELPERS: AtomicUsize = AtomicUsize::new(0);

/// A long-lived thread that takes none of the program's signals, and starts without the dynamic
/// loader's lock. Dropping this handle leaves the thread running.
#[derive(Debug)]
pub(super) struct Helper(Arc<End>);

#[derive(Debug, Default)]
struct End {
    has_come: Mutex<bool>,
    changed: Condvar,
}

impl Helper {
    pub(super) fn spawn(
        name: &'static CStr,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        Self::spawn_with(name, None, work)
    }

    /// A helper that runs the program's code, so its crashes go to the program's handlers.
    pub(super) fn spawn_for_kernels(
        name: &'static CStr,
        stack_size: usize,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        Self::spawn_with(name, Some(stack_size), || {
            unblock_crashes();
            work();
        })
    }

    fn spawn_with(
        name: &'static CStr,
        stack_size: Option<usize>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        /// A forked child has none of its parent's threads, and may start devices of its own.
        extern "C" fn forget_helpers() {
            HELPERS.store(0, SeqCst);
        }
        static WATCHING_FORKS: Once = Once::new();
        WATCHING_FORKS.call_once(|| at_fork_in_child(forget_helpers));

        let end = Arc::new(End::default());
        let helper = Self(Arc::clone(&end));
        spawn_quiet(name, stack_size, move || {
            HELPERS.fetch_add(1, SeqCst);
            work();
            HELPERS.fetch_sub(1, SeqCst);
            *end.has_come.lock() = true;
            end.changed.notify_all();
        })?;
        Ok(helper)
    }

    /// Waits until the thread's work is over.
    pub(super) fn join(&self) {
        drop(self.0.changed.wait_while(self.0.has_come.lock(), |has_come| !*has_come));
    }

    /// Waits for at most `limit`, and says whether the thread's work is over.
    pub(super) fn ends_within(&self, limit: Duration) -> bool {
        *self.0.changed.wait_while_for(self.0.has_come.lock(), |has_come| !*has_come, limit)
    }
}

/// A program whose `main` calls `pthread_exit` ends with its last thread. Helpers would keep it
/// alive for ever, so this exits once only they are left.
///
/// It runs beside warm offloads, which promise to leave the heap alone, so it does not allocate.
pub(super) fn exit_if_only_helpers_remain() {
    static EXIT: Once = Once::new();
    if count_after_main_exited() == Some(HELPERS.load(SeqCst)) {
        // Exiting stops the devices, which waits for their helpers. So a new thread does it.
        EXIT.call_once(|| _ = Helper::spawn(c"offsim-exit", || std::process::exit(0)));
    }
}
