//! Counting what moves.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bytes of arguments and results that have moved so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// To the device.
    pub bytes_sent: u64,
    /// To the host.
    pub bytes_received: u64,
}

/// One device's traffic.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Counters {
    /// `overhead` of the bytes that were sent are ours, and not the user's.
    #[inline]
    pub(crate) fn add(&self, moved: offsim_runtime_host::Traffic, overhead: u64) {
        self.sent.fetch_add(moved.sent.get() - overhead, Relaxed);
        self.received.fetch_add(moved.received.get(), Relaxed);
    }

    pub(crate) fn read(&self) -> Traffic {
        Traffic { bytes_sent: self.sent.load(Relaxed), bytes_received: self.received.load(Relaxed) }
    }
}
