//! How a device's thread tells a checking host about a suspect access or a crash, and waits.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};

use offsim_domain::check::shadow::Usage;
use zerocopy::TryFromBytes;

use super::doorbell::Doorbell;

/// The bytes that an encoded call stack may take. Frames that do not fit are left out.
const STACK_CAPACITY: usize = 8 << 10;

/// Something that stopped one of the device's threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Incident {
    pub(crate) kind: IncidentKind,
    /// The signal's number, or 0 if there was none.
    pub(crate) signal: i32,
    pub(crate) usage: Usage,
    /// The first byte that was accessed.
    pub(crate) address: u64,
    /// The number of bytes. A fault tells only of the first, and some signals of none.
    pub(crate) len: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub(crate) enum IncidentKind {
    /// Instrumented code is about to use poisoned bytes. The thread goes on afterwards.
    Poisoned = 1,
    /// The thread touched a guard page of the arena. The page is opened, and the thread goes on.
    GuardPage,
    /// The thread read or wrote an address that the device lacks. This and the rest end the device.
    BadAccess,
    /// The thread jumped to an address at which the device has no code.
    BadJump,
    /// The thread ran out of stack.
    StackOverflow,
    /// Any other fatal signal.
    Signal,
}

/// An [`Incident`] in shared memory. All zeros are no incident.
#[repr(C)]
pub(crate) struct IncidentCell {
    kind: AtomicU8,
    usage: AtomicU8,
    signal: AtomicI32,
    address: AtomicU64,
    len: AtomicU64,
}

impl IncidentCell {
    pub(crate) fn store(&self, Incident { kind, signal, usage, address, len }: Incident) {
        self.signal.store(signal, Relaxed);
        self.usage.store(usage as u8, Relaxed);
        self.address.store(address, Relaxed);
        self.len.store(len, Relaxed);
        self.kind.store(kind as u8, Relaxed);
    }

    /// The incident, unless the cell is empty or a kernel has overwritten it.
    pub(crate) fn load(&self) -> Option<Incident> {
        let usage = self.usage.load(Relaxed);
        Some(Incident {
            kind: IncidentKind::try_read_from_bytes(&[self.kind.load(Relaxed)]).ok()?,
            signal: self.signal.load(Relaxed),
            usage: [Usage::Load, Usage::Store, Usage::Copy]
                .into_iter()
                .find(|&known| known as u8 == usage)?,
            address: self.address.load(Relaxed),
            len: self.len.load(Relaxed),
        })
    }
}

/// The place for one report at a time. The device fills it while [`asked`](Self::asked) equals
/// [`answered`](Self::answered).
#[repr(C)]
pub(crate) struct ReportSlot {
    pub(crate) question_doorbell: Doorbell,
    pub(crate) answer_doorbell: Doorbell,
    /// The number of reports that the device has made.
    pub(crate) asked: AtomicU64,
    /// The number of the last report that the host has answered.
    pub(crate) answered: AtomicU64,
    pub(crate) incident: IncidentCell,
    /// The answer: not 0 if the checker takes the incident for a finding.
    pub(crate) is_finding: AtomicU8,
    pub(crate) stack_len: AtomicU32,
    /// For each frame, eight bytes of address in its file, and that file's path as a C string.
    pub(crate) stack: [AtomicU8; STACK_CAPACITY],
}
