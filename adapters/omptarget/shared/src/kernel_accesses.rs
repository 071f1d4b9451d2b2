//! Passing a kernel's suspect accesses from the instrumentation's hooks to the checker on the host.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use offsim_backend::simulator::report_poisoned_access;
use offsim_domain::check::shadow::Usage;
use rustc_hash::FxBuildHasher;

/// The accesses that have been findings since the last launch, by a hash of their instruction and
/// their neighbourhood. A faulty loop would otherwise ask the host about each element.
static KNOWN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static KNOWS_ANY: AtomicBool = AtomicBool::new(false);

/// Whether the access that returns to `caller` is a finding.
pub(crate) fn ask_host(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    if matches!(usage, Usage::Free | Usage::Move) {
        return false;
    }
    let hash = FxBuildHasher.hash_one((caller, usage, start >> 20));
    let known = &KNOWN[hash as usize % KNOWN.len()];
    if known.load(Relaxed) == hash {
        return true;
    }
    // A store that libc makes has no instruction of the user's, and is never a finding.
    let is_finding =
        caller != 0 && report_poisoned_access(start..start.saturating_add(len), usage, caller);
    if is_finding {
        known.store(hash, Relaxed);
        KNOWS_ANY.store(true, Relaxed);
    }
    is_finding
}

/// Forgets the last kernel's findings, so that the next kernel's are counted too.
#[inline]
pub(crate) fn before_kernel() {
    if KNOWS_ANY.load(Relaxed) && KNOWS_ANY.swap(false, Relaxed) {
        for known in &KNOWN {
            known.store(0, Relaxed);
        }
    }
}
