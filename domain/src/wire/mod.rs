//! The messages between the host and the *sink*, which is the program that runs on a device.
//!
//! Both sides come from one build and run on one architecture, so the format is native-endian
//! and has no version. Each side still checks all that it reads.
//!
//! | Message | Parts |
//! |---|---|
//! | request | a header (convention, count, kernel), then its arguments |
//! | argument of a `Words` call | 8 bytes |
//! | argument of a `Vars` call | a header (tag, direction, length), then an address, a name, or a shape and the incoming bytes |
//! | arguments of an `Entry` call | the entry's name, then a cell before each argument of that form |
//! | greeting, query for statics | a header, then the sink's numbers or the names |
//! | forwarded request | a header, then where a request and its reply lie in device memory |
//! | reply | a header (status, length), then the outgoing bytes and any times, or a failure's text |

mod header;
mod reply;
mod request;
mod setup;
mod vars;

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use self::reply::{
    Failure, Reply, ReplyWriter, SinkTimes, blank_reply, read_reply, reply_capacity,
};
pub use self::request::{Forwarded, Request, Words, write_request};
pub use self::setup::{Greeting, StaticNames, read_words, words_capacity};
pub use self::vars::{Action, VarReader};
use crate::ByteLen;

/// The name of the sink's function that takes these messages.
pub const RUN_FUNCTION: &str = "offsim_compute";

/// What is wrong with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The message ends before its contents do.
    #[error("the message is too short")]
    Short,
    /// A tag in the message has no meaning.
    #[error("the message has the unknown tag {0}")]
    UnknownTag(u64),
    /// A variable is not of the kind that the kernel takes.
    #[error("variable {0} is of another kind than the kernel takes")]
    Kind(usize),
    /// A variable is not of the size that the kernel takes.
    #[error("variable {position} has {sent}, which is not what the kernel takes")]
    Size {
        /// The position of the variable.
        position: usize,
        /// The size that the host sent.
        sent: ByteLen,
    },
    /// The kernel takes more variables than were sent.
    #[error("the kernel takes more than the {0} variables that were sent")]
    Missing(usize),
    /// The results are not of the size that the host expects.
    #[error("the kernel's results are not of the size that the host expects")]
    ResultSize,
}

#[inline]
fn put(message: &mut Vec<u8>, value: &(impl IntoBytes + Immutable)) {
    message.extend_from_slice(value.as_bytes());
}

#[inline]
fn take<T: FromBytes>(message: &mut &[u8]) -> Result<T, WireError> {
    let (value, rest) = T::read_from_prefix(message).map_err(|_| WireError::Short)?;
    *message = rest;
    Ok(value)
}

#[inline]
fn take_bytes<'a>(message: &mut &'a [u8], len: u64) -> Result<&'a [u8], WireError> {
    message.split_off(..len as usize).ok_or(WireError::Short)
}

#[inline]
fn put_name(message: &mut Vec<u8>, name: &[u8]) {
    put(message, &(name.len() as u32));
    message.extend_from_slice(name);
}

#[inline]
fn take_name<'a>(message: &mut &'a [u8]) -> Result<&'a [u8], WireError> {
    let len: u32 = take(message)?;
    take_bytes(message, len.into())
}
