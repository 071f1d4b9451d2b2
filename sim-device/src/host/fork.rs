//! Noticing, with no system call, that this process is a forked child.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The number of forks between the first process that started a device and this one.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// The identity of the host process that started a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Owner(u32);

impl Owner {
    pub(super) fn this_process() -> Self {
        extern "C" fn in_child() {
            DEPTH.fetch_add(1, Relaxed);
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler only touches an atomic.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(DEPTH.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_this_process(self) -> bool {
        DEPTH.load(Relaxed) == self.0
    }
}
