//! What only some backends can do.

use std::fmt;
use std::sync::Arc;

use crate::{CoiError, Inspector};

/// A backend that provokes failures on purpose, so that users can test how their programs cope.
pub trait FaultInjection<Process>: Sync {
    /// The seed from which the runtime is to delay and reorder the work that nothing waits for.
    /// With `None`, work runs as soon as it can.
    fn reordering_seed(&self) -> Option<u64>;

    /// The runtime calls this just before it runs one of the user's kernels. The backend may end
    /// the process here and return the error, as if the device had been lost.
    fn admit_launch(&self, process: &Process) -> Result<(), CoiError>;
}

/// A backend that can run a device inside the host's own process.
pub trait UnifiedMemory<Process>: Sync {
    /// Whether `process` is really the host's process, so that kernels can use all of the host's
    /// memory and libraries.
    fn is_unified(&self, process: &Process) -> bool;
}

/// A backend that lets the checker look into a device while kernels run.
///
/// Like [`Inspector`], this trait is internal to offsim, and any release may change it.
pub trait Inspection<Process>: Sync {
    /// A view into `process`, if its program [asked](crate::SinkProgram::is_inspected) for one.
    fn inspector(&self, process: &Process) -> Option<Arc<dyn Inspector>>;
}

/// The optional traits that a backend implements, as
/// [`CoiPort::extensions`](crate::CoiPort::extensions) returns them.
///
/// A backend starts from [`Extensions::none`] and adds itself once for each trait, as in
/// `Extensions::none().with_fault_injection(self)`. When that method is inlined, the compiler
/// knows each trait object's type and calls it directly.
#[non_exhaustive]
pub struct Extensions<'a, Process> {
    /// The backend, if it can provoke failures.
    pub fault_injection: Option<&'a dyn FaultInjection<Process>>,
    /// The backend, if it can run a device in the host's process.
    pub unified_memory: Option<&'a dyn UnifiedMemory<Process>>,
    /// The backend, if it lets the checker look into a device.
    pub inspection: Option<&'a dyn Inspection<Process>>,
}

impl<'a, Process> Extensions<'a, Process> {
    /// The extensions of a backend that implements none of the optional traits.
    #[inline]
    pub const fn none() -> Self {
        Self { fault_injection: None, unified_memory: None, inspection: None }
    }

    /// Adds [`FaultInjection`].
    #[inline]
    #[must_use]
    pub const fn with_fault_injection(self, backend: &'a dyn FaultInjection<Process>) -> Self {
        Self { fault_injection: Some(backend), ..self }
    }

    /// Adds [`UnifiedMemory`].
    #[inline]
    #[must_use]
    pub const fn with_unified_memory(self, backend: &'a dyn UnifiedMemory<Process>) -> Self {
        Self { unified_memory: Some(backend), ..self }
    }

    /// Adds [`Inspection`].
    #[inline]
    #[must_use]
    pub const fn with_inspection(self, backend: &'a dyn Inspection<Process>) -> Self {
        Self { inspection: Some(backend), ..self }
    }

    /// The same set of extensions, provided by `wrapper`, a port that forwards to this one.
    #[inline]
    pub(crate) fn through<Outer, W>(self, wrapper: &'a W) -> Extensions<'a, Outer>
    where
        W: FaultInjection<Outer> + UnifiedMemory<Outer> + Inspection<Outer>,
    {
        Extensions {
            fault_injection: self.fault_injection.and(Some(wrapper as _)),
            unified_memory: self.unified_memory.and(Some(wrapper as _)),
            inspection: self.inspection.and(Some(wrapper as _)),
        }
    }
}

// The derives would require `Process` to implement these traits too.
impl<Process> Clone for Extensions<'_, Process> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Process> Copy for Extensions<'_, Process> {}

impl<Process> Default for Extensions<'_, Process> {
    fn default() -> Self {
        Self::none()
    }
}

impl<Process> fmt::Debug for Extensions<'_, Process> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extensions")
            .field("fault_injection", &self.fault_injection.is_some())
            .field("unified_memory", &self.unified_memory.is_some())
            .field("inspection", &self.inspection.is_some())
            .finish()
    }
}
