//! The slot through which a device's thread tells the host of an access, and waits.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::bell::Bell;

/// The room for a stack. Frames that do not fit are left out.
const STACK_ROOM: usize = 8 << 10;

/// The device fills it while [`asked`](Self::asked) equals [`answered`](Self::answered).
#[repr(C)]
pub(crate) struct TrapSlot {
    pub(crate) question_bell: Bell,
    pub(crate) answer_bell: Bell,
    pub(crate) asked: AtomicU64,
    pub(crate) answered: AtomicU64,
    pub(crate) address: AtomicU64,
    pub(crate) len: AtomicU64,
    /// A [`Usage`](offsim_domain::check::shadow::Usage).
    pub(crate) usage: AtomicU8,
    /// Not 0 for a page fault, and 0 for a mark.
    pub(crate) is_fault: AtomicU8,
    /// The answer.
    pub(crate) is_finding: AtomicU8,
    pub(crate) stack_len: AtomicU32,
    /// For each frame, eight bytes of address, and its file's path with a terminator.
    pub(crate) stack: [AtomicU8; STACK_ROOM],
}
