//! From the sink to the host: a call's results, or why there are none.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{WireError, take, take_bytes};
use crate::plan::{Plan, Var};
use crate::section::Section;
use crate::{Address, HostAddr, Span};

const DONE: u64 = 1;
const PANICKED: u64 = 2;
const REFUSED: u64 = 3;
/// The status that refuses a variable is this plus the variable's position.
const FIRST_VARIABLE: u64 = 1 << 32;

/// Every reply's buffer can hold this much of a failure's text.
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
    /// The sink did not accept a variable.
    #[error("the device refused it: {cause}")]
    Variable {
        /// The variable's position.
        position: usize,
        /// The reason.
        cause: String,
    },
    /// The reply cannot be read.
    #[error("the device's reply is malformed: {0}")]
    Malformed(#[from] WireError),
}

impl Failure {
    /// The failure for a function pointer from the sink whose name the host does not know.
    pub fn unknown_function(name: &[u8]) -> Self {
        let name = String::from_utf8_lossy(name);
        Self::Refused(format!("the function `{name}` is not in the host's function table"))
    }
}

/// The number of bytes that a function's name gets in a reply. A shorter name is padded with zeros.
pub(super) fn name_capacity(plan: &Plan) -> usize {
    plan.functions.as_ref().map_or(0, |functions| functions.longest())
}

/// The number of bytes that come back for a variable.
#[inline]
fn result_len(plan: &Plan, var: &Var) -> usize {
    match *var {
        Var::Value { span, direction } if direction.is_out() => span.len().as_usize(),
        Var::Strided { sections, direction } if direction.is_out() => {
            plan.strided[sections].1.bytes().as_usize()
        }
        Var::Function { direction, .. } if direction.is_out() => name_capacity(plan),
        _ => 0,
    }
}

#[inline]
fn results_len(plan: &Plan) -> usize {
    let times = if plan.is_timed { size_of::<SinkTimes>() } else { 0 };
    times + plan.vars.iter().map(|var| result_len(plan, var)).sum::<usize>()
}

/// The size of a buffer for the reply to the plan's call.
#[inline]
pub fn reply_capacity(plan: &Plan) -> usize {
    capacity(results_len(plan))
}

/// Makes `reply` a buffer of this `capacity`, which is malformed until the sink has written to it.
#[inline]
pub fn blank_reply(reply: &mut Vec<u8>, capacity: usize) {
    reply.resize(capacity, 0);
    reply[..size_of::<Header>()].fill(0);
}

#[inline]
pub(super) fn capacity(results_len: usize) -> usize {
    size_of::<Header>() + results_len.max(TEXT_CAPACITY)
}

/// The results in a reply, which must have `expected` bytes of them.
#[inline]
pub(super) fn results(mut reply: &[u8], expected: usize) -> Result<&[u8], Failure> {
    let Header { status, len } = take(&mut reply)?;
    let body = take_bytes(&mut reply, len)?;
    let text = || String::from_utf8_lossy(body).into_owned();
    match status {
        DONE if body.len() == expected => Ok(body),
        DONE => Err(WireError::ResultSize.into()),
        PANICKED => Err(Failure::Panicked(text())),
        REFUSED => Err(Failure::Refused(text())),
        FIRST_VARIABLE.. => {
            Err(Failure::Variable { position: (status - FIRST_VARIABLE) as usize, cause: text() })
        }
        tag => Err(WireError::UnknownTag(tag).into()),
    }
}

/// Checks the reply to the plan's call, and only then gives `store` each result and its place.
/// The times are zero unless the plan asked for them.
#[inline]
pub fn read_reply(
    plan: &Plan,
    reply: &[u8],
    store: impl FnMut(&Section<HostAddr>, &[u8]),
) -> Result<SinkTimes, Failure> {
    let body = results(reply, results_len(plan))?;
    // Only a function's name can still be wrong, so a dry run checks those before anything is
    // stored.
    if plan.functions.is_some() {
        scatter(plan, body, |_, _| {})?;
    }
    scatter(plan, body, store)
}

#[inline]
fn scatter(
    plan: &Plan,
    mut body: &[u8],
    mut store: impl FnMut(&Section<HostAddr>, &[u8]),
) -> Result<SinkTimes, Failure> {
    for var in &plan.vars {
        let bytes = take_bytes(&mut body, result_len(plan, var) as u64)?;
        match *var {
            Var::Value { span, direction } if direction.is_out() => store(&span.into(), bytes),
            Var::Strided { sections, direction } if direction.is_out() => {
                store(&plan.strided[sections].0, bytes);
            }
            Var::Function { at, direction, .. } if direction.is_out() => {
                let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
                let value = plan.functions.as_ref().and_then(|names| names.pointer_named(name));
                let value = value.ok_or_else(|| Failure::unknown_function(name))?;
                let pointer = Span::between(at, at.wrapping_offset(8));
                store(&pointer.into(), &value.to_ne_bytes());
            }
            _ => {}
        }
    }
    Ok(take(&mut body).unwrap_or_default())
}

/// A reply that is being written into the buffer that the host has provided.
#[derive(Debug)]
pub struct Reply<'a> {
    buffer: &'a mut [u8],
    /// The header comes first, and is written last.
    end: usize,
}

impl<'a> Reply<'a> {
    /// A reply with no results yet.
    #[inline]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, end: size_of::<Header>() }
    }

    /// A writer that adds results to this reply.
    #[inline]
    pub fn results(&mut self) -> ReplyWriter<'_> {
        ReplyWriter { buffer: self.buffer, end: &mut self.end }
    }

    /// Completes the reply, and returns its length. A failure replaces the results, and its text
    /// is cut to fit.
    #[inline]
    pub fn finish(mut self, outcome: Result<(), Failure>) -> usize {
        let status = match outcome {
            Ok(()) => DONE,
            Err(Failure::Panicked(text)) => self.replace_results(PANICKED, &text),
            Err(Failure::Refused(text)) => self.replace_results(REFUSED, &text),
            Err(Failure::Variable { position, cause }) => {
                self.replace_results(FIRST_VARIABLE + position as u64, &cause)
            }
            Err(Failure::Malformed(error)) => self.replace_results(REFUSED, &error.to_string()),
        };
        let header = Header { status, len: (self.end - size_of::<Header>()) as u64 };
        header.write_to_prefix(self.buffer).map_or(0, |()| self.end)
    }

    fn replace_results(&mut self, status: u64, text: &str) -> u64 {
        let body = self.buffer.get_mut(size_of::<Header>()..).unwrap_or_default();
        let len = text.floor_char_boundary(body.len());
        body[..len].copy_from_slice(&text.as_bytes()[..len]);
        self.end = size_of::<Header>() + len;
        status
    }
}

/// Adds results to a [`Reply`].
#[derive(Debug)]
pub struct ReplyWriter<'a> {
    buffer: &'a mut [u8],
    end: &'a mut usize,
}

impl ReplyWriter<'_> {
    /// Appends the next result.
    #[inline]
    pub fn result(&mut self, value: &[u8]) -> Result<(), WireError> {
        self.reserve(value.len()).map(|buffer| buffer.copy_from_slice(value))
    }

    /// Appends a result of `len` bytes, and returns those bytes for the caller to fill.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<&mut [u8], WireError> {
        let buffer = self.buffer.get_mut(*self.end..).and_then(|rest| rest.get_mut(..len));
        buffer.inspect(|_| *self.end += len).ok_or(WireError::ResultSize)
    }

    /// Adds the sink's times, after the last result.
    #[inline]
    pub fn times(&mut self, times: SinkTimes) -> Result<(), WireError> {
        self.result(times.as_bytes())
    }
}
