//! Where each side maps what the two share.
//!
//! All of it lies in a range of addresses that Linux leaves unused. If the system placed these
//! large mappings, they would lie among the libraries, stacks and heaps, where now and then they
//! would coincide with the other side's and let a wrong pointer through. With fixed places, a
//! program also gets the same device addresses in every run.

use std::io;
use std::ops::Range;

use offsim_linux::mapping::{Mapping, UNUSED_ADDRESSES, is_mapped};

const TIB: u64 = 1 << 40;

/// The device's view of the header, well away from a kernel that overruns its buffers.
pub(crate) const DEVICE_HEADER: Range<u64> = UNUSED_ADDRESSES.start..UNUSED_ADDRESSES.start + TIB;
/// The device's view of the arena. The host keeps the same range reserved.
pub(crate) const DEVICE_ARENAS: Range<u64> = DEVICE_HEADER.end..DEVICE_HEADER.end + 16 * TIB;
/// The host's views of both.
pub(crate) const HOST_VIEWS: Range<u64> = DEVICE_ARENAS.end..UNUSED_ADDRESSES.end;

/// The distance between the addresses that [`first_free`] tries.
const STEP: usize = 4 << 30;

/// Whether this process has memory at `address` that is the program's, and not the simulator's.
pub(crate) fn is_program_memory(address: u64) -> bool {
    !UNUSED_ADDRESSES.contains(&address) && is_mapped(address)
}

/// Calls `map` with one address of `range` after another, until one is free.
pub(crate) fn first_free(
    range: Range<u64>,
    map: impl Fn(u64) -> io::Result<Mapping>,
) -> io::Result<Mapping> {
    let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
    let mapping =
        range.step_by(STEP).map(map).find(|attempt| !attempt.as_ref().is_err_and(is_taken));
    mapping.ok_or(io::ErrorKind::OutOfMemory)?
}
