//! The checker's view into one device's memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use offsim_domain::{Address, DeviceAddr};
use offsim_linux::asan::is_high_memory;
use offsim_ports::Inspector;

use crate::memory::count;
use crate::memory::shadow::Shadow;

/// A device's inspector, with what the checker must know to use it. Each buffer has a reference to
/// it. The atomic fields change only under the checker's lock.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) inspector: Arc<dyn Inspector>,
    is_running_kernels: AtomicBool,
    /// Whether each access to a buffer calls a hook.
    is_traced: AtomicBool,
    /// The lowest and the highest address that a buffer has ever had.
    lowest: AtomicU64,
    highest: AtomicU64,
}

impl View {
    pub(crate) fn new(inspector: Arc<dyn Inspector>) -> Self {
        let (lowest, highest) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
        Self {
            inspector,
            is_running_kernels: false.into(),
            is_traced: false.into(),
            lowest,
            highest,
        }
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.is_traced.load(Relaxed)
    }

    pub(super) fn set_traced(&self, is_traced: bool) {
        self.is_traced.store(is_traced, Relaxed);
    }

    /// The shadow memory of bytes that no kernel can be using.
    pub(crate) fn idle_shadow(&self) -> Shadow<'_> {
        Shadow::IdleDevice(&*self.inspector, self.is_traced())
    }

    pub(super) fn set_running_kernels(&self, is_running: bool) {
        self.is_running_kernels.store(is_running, Relaxed);
    }

    pub(super) fn note_buffer(&self, bytes: &Range<u64>) {
        self.lowest.fetch_min(bytes.start, Relaxed);
        self.highest.fetch_max(bytes.end, Relaxed);
    }

    /// The device's shadow memory. The result holds only while the checker's lock does, since no
    /// kernel can start meanwhile.
    pub(crate) fn shadow(&self) -> Shadow<'_> {
        if self.is_running_kernels.load(Relaxed) {
            Shadow::BusyDevice(&*self.inspector, self.is_traced())
        } else {
            self.idle_shadow()
        }
    }

    /// A copy of `bytes`, unless some of them are not there.
    pub(crate) fn read(&self, bytes: &Range<u64>) -> Option<Vec<u8>> {
        let mut copy = vec![0; count(bytes)];
        self.inspector.read(DeviceAddr::new(bytes.start), &mut copy).then_some(copy)
    }

    /// Whether `word` is an address of the device's: one among its buffers, or in its other memory.
    pub(crate) fn is_address(&self, word: u64) -> bool {
        (self.lowest.load(Relaxed)..=self.highest.load(Relaxed)).contains(&word)
            || (is_high_memory(word) && self.read(&(word..word + 1)).is_some())
    }
}
