//! Counting what moves.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::ByteLen;
use offsim_domain::plan::Way;

/// The bytes of arguments and results that move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The bytes that go to the device.
    pub bytes_sent: u64,
    /// The bytes that come back to the host.
    pub bytes_received: u64,
}

impl Traffic {
    pub(crate) fn of(moved: offsim_runtime_host::Traffic) -> Self {
        Self { bytes_sent: moved.sent.get(), bytes_received: moved.received.get() }
    }
}

/// One device's traffic.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Counters {
    /// Counts what has moved, except for `overhead` bytes that offsim sent for its own use.
    #[inline]
    pub(crate) fn add(&self, moved: offsim_runtime_host::Traffic, overhead: u64) {
        self.sent.fetch_add(moved.sent.get() - overhead, Relaxed);
        self.received.fetch_add(moved.received.get(), Relaxed);
    }

    /// Counts a copy of `len` bytes.
    pub(crate) fn add_copy(&self, way: Way, len: ByteLen) {
        let counter = if way == Way::ToDevice { &self.sent } else { &self.received };
        counter.fetch_add(len.get(), Relaxed);
    }

    pub(crate) fn read(&self) -> Traffic {
        Traffic { bytes_sent: self.sent.load(Relaxed), bytes_received: self.received.load(Relaxed) }
    }
}
