//! What the benchmarks of the stages share.

use offsim_runtime_host::RawMemory;

/// The numbers of variables in the offloads that are measured.
pub(crate) const COUNTS: [usize; 3] = [1, 16, 256];

pub(crate) fn memory() -> RawMemory {
    // SAFETY: the planners read only the variables that a benchmark describes to them, and each of
    // those is leaked or outlives its benchmark.
    unsafe { RawMemory::new() }
}
