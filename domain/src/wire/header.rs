//! The start of every request.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::put;

pub(super) const WORDS: u16 = 1;
pub(super) const VARS: u16 = 2;
pub(super) const FORWARDED: u16 = 3;
pub(super) const ENTRY: u16 = 4;
pub(super) const GREETING: u16 = 5;
pub(super) const STATICS: u16 = 6;
/// [`WORDS`], for a function that takes the addresses of its arguments.
pub(super) const WORDS_BY_ADDRESS: u16 = 7;
/// [`WORDS`], for a function that takes an array. The words are followed by the index of each one
/// that is an offset in the array, and then by the number of those.
pub(super) const WORDS_IN_ARRAY: u16 = 8;
/// Added to a convention to ask for the sink's times.
pub(super) const TIMED: u16 = 1 << 8;

/// The header is kept small so that a launch with few arguments fits one cache line.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) convention: u16,
    /// The scale of the loop of a `Words` call.
    pub(super) loop_scale: u16,
    /// The thread limit of a `Words` call, whose arguments fill the rest of the message, or the
    /// number of variables of any other.
    pub(super) detail: u32,
    pub(super) kernel: u64,
}

/// Replaces `message` with the header of a request that does not call a kernel.
pub(super) fn start(message: &mut Vec<u8>, convention: u16) {
    message.clear();
    put(message, &Header { convention, loop_scale: 0, detail: 0, kernel: 0 });
}
