//! Where each side maps what they share.
//!
//! Linux, and the sanitizers, leave this stretch of addresses empty. Left to the system, these
//! large mappings would land among the libraries, stacks and heaps, where now and then they would
//! coincide with the other side's and let a wrong pointer through. As it is, a program also gets
//! the same device addresses in every run.

use std::io;
use std::ops::Range;

use crate::system::Mapping;

/// The device's view of the arena. The host keeps the same range reserved.
pub(crate) const DEVICE_ARENAS: Range<u64> = 0x3000_0000_0000..0x4000_0000_0000;
/// The device's view of the board, well away from a kernel that overruns its buffers.
pub(crate) const DEVICE_BOARD: Range<u64> = 0x2F00_0000_0000..DEVICE_ARENAS.start;
/// The host's views of both.
pub(crate) const HOST_VIEWS: Range<u64> = DEVICE_ARENAS.end..0x5000_0000_0000;

const STEP: usize = 4 << 30;

/// Whether `address` lies in the stretch, and so is none of the program's own.
pub(crate) fn is_ours(address: u64) -> bool {
    (DEVICE_BOARD.start..HOST_VIEWS.end).contains(&address)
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
