//! The layout of a log's file: a header of three words, and then the contents.

use std::ops::Range;

/// The offset of the word that says which bytes of the file are the log. The writer changes it with
/// one store, after the bytes are in place, so the log is whole at whatever moment a process dies.
pub(super) const EXTENT: usize = 0;
/// The offset of the word that is not zero if something did not fit.
pub(super) const OVERFLOWED: usize = 8;
/// The offset of the word that is not zero if the process has crashed.
pub(super) const CRASHED: usize = 16;
pub(super) const HEADER: usize = 24;

pub(super) fn pack(extent: &Range<u32>) -> u64 {
    u64::from(extent.start) << 32 | u64::from(extent.end)
}

pub(super) fn unpack(word: u64) -> Range<u32> {
    (word >> 32) as u32..word as u32
}
