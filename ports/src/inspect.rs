//! What a checker can see of a process, on a backend that lets it.

use std::fmt;

use offsim_domain::check::Frame;
use offsim_domain::check::shadow::Usage;
use offsim_domain::{DeviceAddr, Span};

/// A view into a process, which any thread may use while kernels run.
pub trait Inspector: fmt::Debug + Send + Sync {
    /// Copies from any of the process's memory, and says whether all of it was there.
    fn read(&self, at: DeviceAddr, bytes: &mut [u8]) -> bool;

    /// The reverse of [`read`](Self::read).
    fn write(&self, at: DeviceAddr, bytes: &[u8]) -> bool;

    /// Zeroes the private pages that have any of `span`, and gives them back to the system. It
    /// waits for the process, so a listener must not call it.
    fn discard(&self, span: Span<DeviceAddr>);

    /// What surrounds the buffer that starts at `buffer`, unless others may follow at once.
    fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones>;

    /// Has `listener` told of each [`SuspectAccess`], whose thread waits meanwhile. It says whether the
    /// access is a finding.
    fn listen(&self, listener: Box<dyn Fn(SuspectAccess) -> bool + Send>);
}

/// A buffer, and the bytes around it that a kernel can reach but nobody uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RedZones {
    /// Those bytes, and the buffer's.
    pub span: Span<DeviceAddr>,
    /// Whether an access beyond them traps, as does any once the buffer is destroyed.
    pub is_guarded: bool,
}

/// An access of a kernel's that may be a mapping bug.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SuspectAccess {
    /// What stopped it.
    pub detection: Detection,
    /// Its bytes. A fault tells only the first.
    pub bytes: Span<DeviceAddr>,
    /// What it does.
    pub usage: Usage,
    /// Its stack, innermost first.
    pub frames: Vec<Frame>,
}

/// What stopped a [`SuspectAccess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detection {
    /// Poisoned shadow memory, in instrumented code. The kernel goes on.
    Shadow,
    /// A guard page. The kernel goes on, and finds zeros there.
    GuardPage,
    /// The address is the host's. The process ends.
    HostMemory,
}
