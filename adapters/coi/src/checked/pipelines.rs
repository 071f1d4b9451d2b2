//! Pipelines and events.

use std::ffi::c_void;
use std::ptr::{self, null_mut};

use offsim_domain::{ByteLen, CpuMask};

use super::{Failure, HostApi, Status, check, first_of};
use crate::raw::{self, Buffer, Callback, Event, Function, Mask, Pipeline, Process};

/// One call of a run function.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub(crate) function: Function,
    /// A buffer that the function may write to.
    pub(crate) buffer: Option<Buffer>,
    pub(crate) after: &'a [Event],
    /// The input. It is not empty, and is shorter than [`raw::MAX_MISC_DATA`].
    pub(crate) request: &'a [u8],
    /// The place for the output. It is not empty, and is shorter than 64 KiB.
    pub(crate) reply: *mut [u8],
}

/// Whether to wait for an event that has not fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitMode {
    Wait,
    Poll,
}

impl HostApi {
    /// `stack` is rounded to the nearest size that COI takes.
    ///
    /// # Safety
    /// The handle is live.
    pub(crate) unsafe fn create_pipeline(
        &self,
        process: Process,
        cpus: Option<CpuMask>,
        stack: Option<ByteLen>,
    ) -> Result<Pipeline, Failure> {
        let mut mask = cpus.map(|cpus| {
            let mut mask = Mask::default();
            cpus.threads().for_each(|thread| mask[thread as usize / 64] |= 1 << (thread % 64));
            mask
        });
        let mask = mask.as_mut().map_or(null_mut(), ptr::from_mut);
        let most = (1 << u32::BITS) - raw::PAGE;
        let stack = stack.map_or(0, |stack| stack.get().clamp(raw::MIN_STACK, most));
        let (stack, mut pipeline) = (stack.next_multiple_of(raw::PAGE) as u32, Pipeline::default());
        // SAFETY: the process is live, and the mask and the place for the handle are locals.
        unsafe { call!(self.0, COIPipelineCreate(process, mask, stack, &raw mut pipeline)) }?;
        Ok(pipeline)
    }

    /// # Safety
    /// The handle is live, and is not used afterwards.
    pub(crate) unsafe fn destroy_pipeline(&self, pipeline: Pipeline) -> Result<(), Failure> {
        // SAFETY: the handle is live, and the caller does not use it again.
        unsafe { call!(self.0, COIPipelineDestroy(pipeline)) }
    }

    /// # Safety
    /// The handles are live. The request and the reply stay valid until the event has fired.
    pub(crate) unsafe fn run(&self, pipeline: Pipeline, call: &Call<'_>) -> Result<Event, Failure> {
        let Call { function, buffer, after, request, reply } = *call;
        debug_assert!(request.len() < raw::MAX_MISC_DATA && u16::try_from(reply.len()).is_ok());
        let (access, mut done) = (buffer.map(|_| raw::SINK_WRITES), Event::default());
        // SAFETY: the handles are live, and the caller keeps the request and the reply valid until
        // the event fires. COI copies the three lists, each of which has its stated length.
        unsafe {
            call!(
                self.0,
                COIPipelineRunFunction(
                    pipeline,
                    function,
                    buffer.is_some().into(),
                    first_of(buffer.as_slice()),
                    first_of(access.as_slice()),
                    after.len() as u32,
                    first_of(after),
                    request.as_ptr().cast(),
                    request.len() as u16,
                    reply.cast(),
                    reply.len() as u16,
                    &raw mut done,
                )
            )
        }?;
        Ok(done)
    }

    /// The outcome of an event's work, if it has fired. Events are taken one at a time, because a
    /// wait for several ends at the first that failed, while the others may still hold memory.
    ///
    /// # Safety
    /// The event came from this library.
    pub(crate) unsafe fn outcome(
        &self,
        event: Event,
        mode: WaitMode,
    ) -> Option<Result<(), Failure>> {
        let (timeout, unused) = (if mode == WaitMode::Wait { -1 } else { 0 }, null_mut());
        // SAFETY: the event is this library's, and COI allows null for the two results that are not
        // wanted.
        match unsafe {
            call!(self.0, COIEventWait(1, &raw const event, timeout, 1, unused, unused))
        } {
            Err(Failure { status: Status::TimedOut, .. }) if mode == WaitMode::Poll => None,
            outcome => Some(outcome),
        }
    }

    /// Has `callback` called once when `event` fires, perhaps before this returns. It tells
    /// whether the library will do that.
    ///
    /// # Safety
    /// The event came from this library. `callback` is sound to call with `data` on any thread,
    /// and does not wait.
    pub(crate) unsafe fn call_back(
        &self,
        event: Event,
        callback: Callback,
        data: *const c_void,
    ) -> bool {
        self.0.COIEventRegisterCallback.is_some_and(|register| {
            // SAFETY: the event is this library's, and the callback may be called with `data` on
            // any thread.
            check("COIEventRegisterCallback", unsafe { register(event, callback, data, 0) }).is_ok()
        })
    }
}
