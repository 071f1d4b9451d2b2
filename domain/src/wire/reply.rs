//! From the sink to the host: a call's results, or why there are none.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{WireError, take, take_bytes};
use crate::plan::{Plan, Var};
use crate::{HostAddr, Span};

const DONE: u64 = 1;
const PANICKED: u64 = 2;
const REFUSED: u64 = 3;

/// Every reply has room for this much of a failure's text.
const TEXT_CAPACITY: usize = 1024;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    status: u64,
    len: u64,
}

/// The nanoseconds that the sink spent on each phase of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SinkTimes {
    /// Reading the variables.
    pub scatter: u64,
    /// The kernel.
    pub compute: u64,
    /// Writing the results.
    pub gather: u64,
}

/// Why a call gave no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The kernel panicked, with this message.
    #[error("the kernel panicked: {0}")]
    Panicked(String),
    /// The sink did not accept the request, for this reason.
    #[error("the device refused the call: {0}")]
    Refused(String),
    /// The reply cannot be read.
    #[error("the device's reply is malformed: {0}")]
    Malformed(#[from] WireError),
}

/// The variables whose values come back in the reply.
#[inline]
fn results(plan: &Plan) -> impl Iterator<Item = Span<HostAddr>> {
    plan.vars.iter().filter_map(|var| match *var {
        Var::Value { span, direction } if direction.is_out() => Some(span),
        _ => None,
    })
}

#[inline]
fn results_len(plan: &Plan) -> usize {
    let times = if plan.is_timed { size_of::<SinkTimes>() } else { 0 };
    times + results(plan).map(|span| span.len().as_usize()).sum::<usize>()
}

/// The room that the reply to the plan's call needs.
#[inline]
pub fn reply_capacity(plan: &Plan) -> usize {
    size_of::<Header>() + results_len(plan).max(TEXT_CAPACITY)
}

/// Checks the reply to the plan's call, and only then gives `store` each result and its place.
/// The times are zero unless the plan asked for them.
#[inline]
pub fn read_reply(
    plan: &Plan,
    mut reply: &[u8],
    mut store: impl FnMut(HostAddr, &[u8]),
) -> Result<SinkTimes, Failure> {
    let Header { status, len } = take(&mut reply)?;
    let mut body = take_bytes(&mut reply, len)?;
    match status {
        DONE if body.len() == results_len(plan) => {
            for span in results(plan) {
                store(span.start(), take_bytes(&mut body, span.len().get())?);
            }
            Ok(take(&mut body).unwrap_or_default())
        }
        DONE => Err(WireError::ResultSize.into()),
        PANICKED => Err(Failure::Panicked(String::from_utf8_lossy(body).into_owned())),
        REFUSED => Err(Failure::Refused(String::from_utf8_lossy(body).into_owned())),
        tag => Err(WireError::UnknownTag(tag).into()),
    }
}

/// Writes a reply into the room that the host has left for it.
#[derive(Debug)]
pub struct ReplyWriter<'a> {
    room: &'a mut [u8],
    /// The header comes first, and is written last.
    end: usize,
}

impl<'a> ReplyWriter<'a> {
    /// A reply with no results yet.
    #[inline]
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, end: size_of::<Header>() }
    }

    /// Gathers the next result.
    #[inline]
    pub fn result(&mut self, value: &[u8]) -> Result<(), WireError> {
        let place = self.room.get_mut(self.end..self.end + value.len());
        place.ok_or(WireError::ResultSize)?.copy_from_slice(value);
        self.end += value.len();
        Ok(())
    }

    /// Adds the sink's times, after the last result.
    #[inline]
    pub fn times(&mut self, times: SinkTimes) -> Result<(), WireError> {
        self.result(times.as_bytes())
    }

    /// Completes the reply, and returns its length. A failure replaces the results, and its text
    /// is cut to fit.
    #[inline]
    pub fn finish(mut self, outcome: Result<(), Failure>) -> usize {
        let status = match outcome {
            Ok(()) => DONE,
            Err(Failure::Panicked(text)) => self.replace_results(PANICKED, &text),
            Err(Failure::Refused(text)) => self.replace_results(REFUSED, &text),
            Err(Failure::Malformed(error)) => self.replace_results(REFUSED, &error.to_string()),
        };
        let header = Header { status, len: (self.end - size_of::<Header>()) as u64 };
        header.write_to_prefix(self.room).map_or(0, |()| self.end)
    }

    fn replace_results(&mut self, status: u64, text: &str) -> u64 {
        let body = self.room.get_mut(size_of::<Header>()..).unwrap_or_default();
        let len = text.floor_char_boundary(body.len());
        body[..len].copy_from_slice(&text.as_bytes()[..len]);
        self.end = size_of::<Header>() + len;
        status
    }
}
