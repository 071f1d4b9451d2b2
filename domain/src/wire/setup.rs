//! The requests that come before any offload. The reply to each is a list of words.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::header::{GREETING, STATICS, start};
use super::{Failure, WireError, put, put_name, reply, take_name};

/// What a sink is told once it has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Greeting {
    /// The number by which the host's program knows the device.
    pub index: u32,
    /// The number of devices that the program has.
    pub count: u32,
    /// A value that the front end's host side passes to its sink side.
    pub context: u64,
}

impl Greeting {
    /// Replaces `message` with this greeting.
    pub fn write(self, message: &mut Vec<u8>) {
        start(message, GREETING);
        put(message, &self);
    }
}

/// The names of the statics whose addresses the host asks for.
#[derive(Clone, Debug)]
pub struct StaticNames<'a>(pub(super) &'a [u8]);

impl<'a> StaticNames<'a> {
    /// Replaces `message` with a query for `names`.
    pub fn write(names: impl IntoIterator<Item = &'a [u8]>, message: &mut Vec<u8>) {
        start(message, STATICS);
        names.into_iter().for_each(|name| put_name(message, name));
    }
}

impl<'a> Iterator for StaticNames<'a> {
    type Item = Result<&'a [u8], WireError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| take_name(&mut self.0).inspect_err(|_| self.0 = &[]))
    }
}

/// The size of a buffer for a reply of `count` words.
pub fn words_capacity(count: usize) -> usize {
    reply::capacity(count * size_of::<u64>())
}

/// The `count` words of a reply.
pub fn read_words(reply: &[u8], count: usize) -> Result<Vec<u64>, Failure> {
    let words = reply::results(reply, count * size_of::<u64>())?.as_chunks().0;
    Ok(words.iter().copied().map(u64::from_ne_bytes).collect())
}
