//! A few words at a known address of an instrumented process, which another process can reach.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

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
}
