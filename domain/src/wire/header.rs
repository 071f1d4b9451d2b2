//! The start of every request.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::put;

pub(super) const WORDS: u32 = 1;
pub(super) const VARS: u32 = 2;
pub(super) const FORWARDED: u32 = 3;
pub(super) const ENTRY: u32 = 4;
pub(super) const GREETING: u32 = 5;
pub(super) const STATICS: u32 = 6;
/// [`WORDS`], for a function that takes the addresses of its arguments.
pub(super) const WORDS_BY_ADDRESS: u32 = 7;
/// [`WORDS`], for a function that takes an array. The words are followed by the index of each one
/// that is an offset in the array, and then by the number of those.
pub(super) const WORDS_IN_ARRAY: u32 = 8;
/// Added to a convention to ask for the sink's times.
pub(super) const TIMED: u32 = 1 << 8;

/// The header is kept small so that a launch with few arguments fits one cache line.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) convention: u32,
    /// The thread limit of a `Words` call, whose arguments fill the rest of the message, or the
    /// number of variables of any other.
    pub(super) detail: u32,
    pub(super) kernel: u64,
}

/// Replaces `message` with the header of a request that does not call a kernel.
pub(super) fn start(message: &mut Vec<u8>, convention: u32) {
    message.clear();
    put(message, &Header { convention, detail: 0, kernel: 0 });
}
