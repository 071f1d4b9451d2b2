//! A few words at a known address of an instrumented process, which another process can reach.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::thread::current_handle;

/// Lies where the shadow bytes of the shadow bytes would, which no instrumented code looks at.
#[derive(Debug)]
#[repr(C)]
pub struct Mailbox {
    /// What the checker wants to know about the next kernel. The kernel's thread takes it out.
    pub inquiry: AtomicU8,
    /// Not zero while the buffers are traced. The checker sets it.
    pub traced: AtomicU8,
    /// Not zero while the hooks must tell of every access. The kernel's thread sets it.
    pub watched: AtomicU8,
    /// The address and the length of the answer to the last inquiry.
    pub answer: [AtomicU64; 2],
    /// Not zero if the checker protects the host's stale pages, so that the hooks must tell of system calls.
    pub protects: AtomicU8,
    /// The handles of the threads that are within the allocator, each at the place that its handle gives.
    allocating: [AtomicU64; 1021],
}

impl Mailbox {
    /// Where the mailbox is.
    pub const ADDRESS: u64 = 0x9000_0000;

    /// Whether the buffers are traced.
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.traced.load(Relaxed) != 0
    }

    /// Whether the hooks must tell of every access.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.watched.load(Relaxed) != 0
    }

    /// Whether the checker protects the host's stale pages.
    #[inline]
    pub fn protects(&self) -> bool {
        self.protects.load(Relaxed) != 0
    }

    /// Runs `call`, which goes into the allocator. A thread-local mark would not do, since a library's first use
    /// of one may itself allocate.
    #[inline]
    pub fn while_allocating<T>(&self, call: impl FnOnce() -> T) -> T {
        let (place, this) = self.place_of_this_thread();
        let is_nested = place.load(Relaxed) == this;
        place.store(this, Relaxed);
        let result = call();
        if !is_nested && place.load(Relaxed) == this {
            place.store(0, Relaxed);
        }
        result
    }

    /// Whether the calling thread is within the allocator, so that it must not allocate.
    #[inline]
    pub fn is_allocating(&self) -> bool {
        let (place, this) = self.place_of_this_thread();
        place.load(Relaxed) == this
    }

    #[inline]
    fn place_of_this_thread(&self) -> (&AtomicU64, u64) {
        let this = current_handle();
        (&self.allocating[this as usize % self.allocating.len()], this)
    }
}
