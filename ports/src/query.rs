//! How callers use a backend's [extensions](crate::Extensions).
//!
//! A backend can answer in two ways: with an optional trait, or by overriding one of the
//! deprecated methods of [`CoiPort`]. Those methods default to the optional traits, so each
//! function here calls the method, and both kinds of backend are obeyed.

#![expect(deprecated, reason = "a backend may still override the deprecated methods")]

use std::sync::Arc;

use crate::{CoiError, CoiPort, Inspector};

/// [`FaultInjection::reordering_seed`](crate::FaultInjection::reordering_seed), or `None`.
#[inline]
pub fn reordering_seed<P: CoiPort + ?Sized>(port: &P) -> Option<u64> {
    port.reordering_seed()
}

/// [`FaultInjection::admit_launch`](crate::FaultInjection::admit_launch), or success.
#[inline]
pub fn admit_launch<P: CoiPort + ?Sized>(port: &P, process: &P::Process) -> Result<(), CoiError> {
    port.admit_launch(process)
}

/// [`UnifiedMemory::is_unified`](crate::UnifiedMemory::is_unified), or `false`.
#[inline]
pub fn is_unified<P: CoiPort + ?Sized>(port: &P, process: &P::Process) -> bool {
    port.is_unified(process)
}

/// [`Inspection::inspector`](crate::Inspection::inspector), or `None`.
#[inline]
pub fn inspector<P: CoiPort + ?Sized>(
    port: &P,
    process: &P::Process,
) -> Option<Arc<dyn Inspector>> {
    port.inspector(process)
}
