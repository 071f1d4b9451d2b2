//! What a checker can see of a device's process, on a backend that lets it.

use std::fmt;

use offsim_domain::check::Frame;
use offsim_domain::check::shadow::Usage;
use offsim_domain::{DeviceAddr, Span};

/// A view into a process, which any thread may use while kernels run, and so may a listener.
pub trait Inspector: fmt::Debug + Send + Sync {
    /// Copies from any of the process's memory, and says whether all of it was there.
    fn read(&self, at: DeviceAddr, bytes: &mut [u8]) -> bool;

    /// Copies to any of the process's memory, and says whether all of it could be written.
    fn write(&self, at: DeviceAddr, bytes: &[u8]) -> bool;

    /// Changes each byte of shadow memory from `at` on to `old & !clear[i] | set[i]`, and says
    /// whether the process has that memory. The process does it with atomic operations, so its
    /// kernels may use the same bytes meanwhile. The two lists have one length.
    fn update_bits(&self, at: DeviceAddr, clear: &[u8], set: &[u8]) -> bool;

    /// Zeroes the private pages that have any of `span`, and gives them back to the system.
    fn discard(&self, span: Span<DeviceAddr>);

    /// The unused bytes around the buffer that starts at `buffer`. There are none if another buffer
    /// may follow at once.
    fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones>;

    /// Has `listener` told of each [`SuspectAccess`], whose thread waits meanwhile. The listener
    /// returns whether the access is a finding.
    fn listen(&self, listener: Box<dyn Fn(SuspectAccess) -> bool + Send>);
}

/// A buffer, and the bytes around it that a kernel can reach but nobody uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RedZones {
    /// Those bytes, and the buffer's.
    pub span: Span<DeviceAddr>,
    /// Whether an access beyond them faults, as does any access once the buffer is destroyed.
    pub is_guarded: bool,
}

/// A kernel's access that may be a mapping bug, or its crash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SuspectAccess {
    /// What stopped the thread.
    pub detection: Detection,
    /// The bytes that it accessed. A fault tells only of the first, and some crashes of none.
    pub bytes: Span<DeviceAddr>,
    /// What it did with them.
    pub usage: Usage,
    /// Its stack, innermost first. After a jump to missing code, the first frame is that call.
    pub frames: Vec<Frame>,
}

/// What stopped a [`SuspectAccess`].
///
/// Of the kinds that end the process, only the first thread's is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detection {
    /// Poisoned shadow memory, in instrumented code. The kernel goes on.
    Shadow,
    /// A guard page. The kernel goes on and finds zeros there, unless it has touched so many that
    /// it is ended, which is then reported as a [`Crash`](Self::Crash) too.
    GuardPage,
    /// The kernel read or wrote an address of the host's. The process ends.
    HostMemory,
    /// The kernel jumped to an address of the host's. The process ends.
    HostCode,
    /// Any other fatal signal. The process ends.
    Crash {
        /// The signal's number.
        signal: i32,
        /// Whether the thread ran out of stack.
        is_stack_overflow: bool,
    },
}
