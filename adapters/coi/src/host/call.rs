//! One request to the sink's run function, and its reply.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use offsim_ports::CoiError;
use zerocopy::{FromBytes, IntoBytes};

use super::session::{BufferId, Session, check_listed};
use crate::checked::{self, Failure, HostApi, WaitMode, check};
use crate::liveness::{Liveness, Purpose};
use crate::raw;
use crate::wire::{Operation, ReplyHeader, RequestHeader};

/// The most bytes after a request's header. COI's headers differ on whether a message may be as
/// long as their limit, so ours are shorter.
const MAX_PART: usize = raw::MAX_MISC_DATA - 1 - size_of::<RequestHeader>();
/// A service's output holds a word, or the loader's reason for a failure.
const SERVICE_CAPACITY: usize = 1024;

/// The sink's output, or its reason for having none.
pub(super) type Answer<T> = Result<T, String>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub(super) operation: Operation,
    pub(super) operand: u64,
    pub(super) bytes: &'a [u8],
    pub(super) buffer: Option<BufferId>,
    /// The most bytes of output.
    pub(super) capacity: usize,
}

/// A request that COI has taken.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) event: raw::Event,
    /// Whether COI calls back when the event fires. If not, the event must be waited for or polled.
    is_called_back: bool,
    exchange: Arc<Exchange>,
}

/// The memory that COI uses until a call's event has fired.
#[derive(Debug)]
struct Exchange {
    messages: Vec<Vec<u8>>,
    /// A leaked box, which COI fills.
    reply: NonNull<[u8]>,
    outcome: OnceLock<Result<(), Failure>>,
    purpose: Purpose,
    liveness: Arc<Liveness>,
}

// SAFETY: the reply is a plain heap block that this value owns, so any thread may free it.
unsafe impl Send for Exchange {}
// SAFETY: COI alone uses the reply until there is an outcome, and after that it is only read.
unsafe impl Sync for Exchange {}

impl<'a> Request<'a> {
    pub(super) fn new(operation: Operation, operand: u64, bytes: &'a [u8]) -> Self {
        Self { operation, operand, bytes, buffer: None, capacity: SERVICE_CAPACITY }
    }

    pub(super) fn with_buffer(self, buffer: BufferId) -> Self {
        Self { buffer: Some(buffer), ..self }
    }

    /// The request as messages for COI. Bytes that do not fit in the last one go ahead of it.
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
        liveness: &Arc<Liveness>,
        pipeline: raw::Pipeline,
        request: Request<'_>,
        after: &[raw::Event],
    ) -> Result<Call, Failure> {
        const FUNCTION: &str = "COIPipelineRunFunction";
        check_listed(self.pipelines.contains(&pipeline), FUNCTION)?;
        let buffer = request.buffer.map(|id| self.buffer(id, FUNCTION)).transpose()?;
        let buffer = buffer.map(|record| record.handle);
        let is_kernel = request.operation == Operation::Call;
        let exchange = Arc::new(Exchange {
            messages: request.messages(),
            reply: vec![0; size_of::<ReplyHeader>() + request.capacity].leak().into(),
            outcome: OnceLock::new(),
            purpose: if is_kernel { Purpose::Kernel } else { Purpose::Service },
            liveness: Arc::clone(liveness),
        });
        liveness.begin_call(exchange.purpose);

        let mut event = raw::Event::default();
        for (position, message) in exchange.messages.iter().enumerate() {
            let (function, reply) = (self.function, exchange.reply.as_ptr());
            let is_last = position + 1 == exchange.messages.len();
            let (buffer, after) = if is_last { (buffer, after) } else { (None, &[][..]) };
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
        // SAFETY: the event came from this library just now. `on_event` takes this pointer on any
        // thread, and does not wait.
        let is_called_back = unsafe { self.api.call_back(event, on_event, data.cast()) };
        if !is_called_back {
            // SAFETY: the pointer came from `into_raw` just now, and COI has not taken it.
            drop(unsafe { Arc::from_raw(data) });
        }
        Ok(Call { event, is_called_back, exchange })
    }
}

/// # Safety
/// `exchange` is a pointer that `submit` has leaked for this one call.
unsafe extern "C" fn on_event(_: raw::Event, code: raw::Code, exchange: *const c_void) {
    // SAFETY: `submit` made the pointer with `Arc::into_raw`, and COI calls back only once.
    let exchange = unsafe { Arc::from_raw(exchange.cast::<Exchange>()) };
    exchange.finish(check("COIPipelineRunFunction", code));
}

impl Exchange {
    fn finish(&self, outcome: Result<(), Failure>) {
        if self.outcome.set(outcome).is_ok() {
            self.liveness.end_call(self.purpose, outcome);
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
            // SAFETY: `submit` leaked this box, and the outcome shows that COI is done with it.
            drop(unsafe { Box::from_raw(self.reply.as_ptr()) });
        } else {
            // There is no callback, and nobody waited, so we never learn when COI is done.
            std::mem::forget(std::mem::take(&mut self.messages));
        }
    }
}

impl Call {
    /// The answer, if the call's event has fired. `api` gives the library, unless the process is
    /// stopped.
    pub(super) fn answer(
        &self,
        api: impl FnOnce() -> Option<Arc<HostApi>>,
        mode: WaitMode,
    ) -> Option<Result<Answer<&[u8]>, CoiError>> {
        let Self { event, is_called_back, exchange } = self;
        let liveness = &exchange.liveness;
        if !is_called_back && exchange.outcome.get().is_none() {
            if let Some(api) = api() {
                // SAFETY: `api` is the library of the process that made this call, and so of its
                // event.
                exchange.finish(unsafe { api.outcome(*event, mode) }?);
            }
        } else if mode == WaitMode::Wait {
            liveness.wait_until(|| exchange.outcome.get().is_some());
        }
        let is_gone = liveness.is_gone();
        Some(match exchange.outcome.get() {
            // SAFETY: the outcome says that the call has succeeded.
            Some(Ok(())) => Ok(unsafe { exchange.answer() }),
            Some(&Err(failure)) => Err(liveness.explain(failure, exchange.purpose)),
            None if is_gone => Err(liveness.death(exchange.purpose)),
            None => return None,
        })
    }
}
