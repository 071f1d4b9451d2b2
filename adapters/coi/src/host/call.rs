//! One request to the sink's run function, and its reply.

use std::ffi::c_void;
use std::io;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use offsim_ports::CoiError;
use zerocopy::{FromBytes, IntoBytes};

use super::process::Link;
use super::session::{Session, check_listed};
use crate::checked::{self, Failure, Patience, check};
use crate::raw;
use crate::vitals::{Purpose, Vitals};
use crate::wire::{Operation, ReplyHeader, RequestHeader};

/// The most bytes after a request's header. COI's headers differ on whether a message may be as
/// long as their limit, so ours are shorter.
const MAX_PART: usize = raw::MAX_MISC_DATA - 1 - size_of::<RequestHeader>();
/// Room for a word, or for the loader's reason why there is none.
const SERVICE_ROOM: usize = 1024;

/// The sink's output, or its reason for having none.
pub(super) type Answer<T> = Result<T, String>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub(super) operation: Operation,
    pub(super) operand: u64,
    pub(super) bytes: &'a [u8],
    pub(super) buffer: Option<raw::Buffer>,
    /// The most bytes of output.
    pub(super) room: usize,
}

/// A request that COI has taken.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) event: raw::Event,
    /// Whether COI will say when the event fires. If not, it must be asked.
    is_called_back: bool,
    exchange: Arc<Exchange>,
}

/// The memory that COI uses until a call's event has fired.
#[derive(Debug)]
struct Exchange {
    messages: Vec<Vec<u8>>,
    /// A leaked box.
    reply: NonNull<[u8]>,
    outcome: OnceLock<Result<(), Failure>>,
    purpose: Purpose,
    vitals: Arc<Vitals>,
}

// SAFETY: COI alone uses the reply until there is an outcome. After that, it is only read.
unsafe impl Send for Exchange {}
// SAFETY: as above.
unsafe impl Sync for Exchange {}

impl<'a> Request<'a> {
    pub(super) fn new(operation: Operation, operand: u64, bytes: &'a [u8]) -> Self {
        Self { operation, operand, bytes, buffer: None, room: SERVICE_ROOM }
    }

    pub(super) fn with_buffer(self, buffer: raw::Buffer) -> Self {
        Self { buffer: Some(buffer), ..self }
    }

    /// All but the last hold the bytes that do not fit in that.
    fn messages(&self) -> Vec<Vec<u8>> {
        let message = |operation, kept, bytes: &[u8]| {
            [RequestHeader { operation, kept, operand: self.operand }.as_bytes(), bytes].concat()
        };
        let (ahead, rest) = self.bytes.split_at(self.bytes.len().saturating_sub(MAX_PART));
        let parts = ahead.chunks(MAX_PART).map(|part| message(Operation::Keep, 0, part));
        parts.chain([message(self.operation, ahead.len() as u32, rest)]).collect()
    }
}

impl Session {
    /// Queues a request, to be served once the events in `after` have fired.
    pub(super) fn submit(
        &self,
        vitals: &Arc<Vitals>,
        pipeline: raw::Pipeline,
        request: Request<'_>,
        after: &[raw::Event],
    ) -> Result<Call, Failure> {
        let has_buffer = request.buffer.is_none_or(|buffer| self.buffers.contains_key(&buffer));
        check_listed(has_buffer && self.pipelines.contains(&pipeline), "COIPipelineRunFunction")?;
        let is_kernel = request.operation == Operation::Call;
        let exchange = Arc::new(Exchange {
            messages: request.messages(),
            reply: vec![0; size_of::<ReplyHeader>() + request.room].leak().into(),
            outcome: OnceLock::new(),
            purpose: if is_kernel { Purpose::Kernel } else { Purpose::Service },
            vitals: Arc::clone(vitals),
        });
        vitals.begin_call(exchange.purpose);

        let mut event = raw::Event::default();
        for (position, message) in exchange.messages.iter().enumerate() {
            let (function, reply) = (self.function, exchange.reply.as_ptr());
            let is_last = position + 1 == exchange.messages.len();
            let (buffer, after) = if is_last { (request.buffer, after) } else { (None, &[][..]) };
            let call = checked::Call { function, buffer, after, request: message, reply };
            // SAFETY: the handles are listed. The memory stays until the last message's event has
            // fired, which follows the others on their pipeline.
            event = unsafe { self.api.run(pipeline, &call) }.inspect_err(|&failure| {
                if position != 0 {
                    // COI still has the earlier messages.
                    std::mem::forget(Arc::clone(&exchange));
                }
                exchange.finish(Err(failure));
            })?;
        }

        let data = Arc::into_raw(Arc::clone(&exchange));
        // SAFETY: the event is new, and the callback takes this pointer and does not wait.
        let is_called_back = unsafe { self.api.call_back(event, on_event, data.cast()) };
        if !is_called_back {
            // SAFETY: COI has not taken the pointer.
            drop(unsafe { Arc::from_raw(data) });
        }
        Ok(Call { event, is_called_back, exchange })
    }
}

unsafe extern "C" fn on_event(_: raw::Event, code: raw::Code, exchange: *const c_void) {
    // SAFETY: it is the pointer from `submit`, and COI calls back once.
    let exchange = unsafe { Arc::from_raw(exchange.cast::<Exchange>()) };
    exchange.finish(check("COIPipelineRunFunction", code));
}

impl Exchange {
    fn finish(&self, outcome: Result<(), Failure>) {
        if self.outcome.set(outcome).is_ok() {
            self.vitals.end_call(self.purpose, outcome);
        }
    }

    /// # Safety
    /// The call has succeeded.
    unsafe fn answer(&self) -> Answer<&[u8]> {
        // SAFETY: COI has written the reply, and is done with it.
        let reply = ReplyHeader::read_from_prefix(unsafe { self.reply.as_ref() }).ok();
        let parts = reply.and_then(|(header, rest)| {
            Some((header.has_failed != 0, rest.get(..header.len as usize)?))
        });
        match parts.ok_or("the reply is malformed")? {
            (false, output) => Ok(output),
            (true, reason) => Err(String::from_utf8_lossy(reason).into_owned()),
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.outcome.get().is_some() {
            // SAFETY: it was a box, and COI is done with it.
            drop(unsafe { Box::from_raw(self.reply.as_ptr()) });
        } else {
            // There is no callback, and nobody waited, so we never learn when COI is done.
            std::mem::forget(std::mem::take(&mut self.messages));
        }
    }
}

impl Link {
    /// The answer to a call, if its event has fired.
    pub(super) fn answer<'a>(
        &self,
        Call { event, is_called_back, exchange }: &'a Call,
        patience: Patience,
    ) -> Option<Result<Answer<&'a [u8]>, CoiError>> {
        if !is_called_back && exchange.outcome.get().is_none() {
            if let Some(api) = self.api() {
                // SAFETY: the event is this process's.
                exchange.finish(unsafe { api.outcome(*event, patience) }?);
            }
        } else if patience == Patience::Wait {
            self.vitals.wait_until(|| exchange.outcome.get().is_some());
        }
        let is_gone = self.vitals.is_gone();
        Some(match exchange.outcome.get() {
            // SAFETY: the call has succeeded.
            Some(Ok(())) => Ok(unsafe { exchange.answer() }),
            Some(&Err(failure)) => Err(self.vitals.explain(failure, exchange.purpose)),
            None if is_gone => Err(self.vitals.death(exchange.purpose)),
            None => return None,
        })
    }

    /// Has the sink perform a service, and waits for its word.
    pub(super) fn ask(&self, request: Request<'_>) -> Result<Answer<u64>, CoiError> {
        let call = self.with_session(|session| {
            Ok(session.submit(&self.vitals, session.control, request, &[])?)
        })?;
        let answer = self.answer(&call, Patience::Wait).expect("a wait ends with an outcome")?;
        Ok(answer.and_then(|word| u64::read_from_bytes(word).map_err(|error| error.to_string())))
    }

    /// As [`Self::ask`], where a refusal is the failure of `action`.
    pub(super) fn order(&self, request: Request<'_>, action: &str) -> Result<u64, CoiError> {
        self.ask(request)?.map_err(|reason| CoiError::system(action, io::Error::other(reason)))
    }
}
