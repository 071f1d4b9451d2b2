//! Pipelines, and the front end's calls on them.

use offsim_domain::{ByteLen, CpuMask, HostAddr, Span};
use offsim_ports::{CoiError, MAX_MESSAGE};

use super::Event;
use super::call::Request;
use super::process::Link;
use super::session::{Session, SessionError, check_listed};
use crate::checked::{Failure, Status, WaitMode};
use crate::emulator::check_spare_files;
use crate::raw;
use crate::wire::Operation;

/// A thread in a process, and its queue of calls.
#[derive(Debug)]
pub struct Pipeline {
    handle: raw::Pipeline,
    last_call: Event,
}

impl Link {
    pub(super) fn create_pipeline(&self, cpus: Option<CpuMask>) -> Result<Pipeline, CoiError> {
        Ok(Pipeline { handle: self.open_pipeline(cpus, self.stack_size)?, last_call: Event::DONE })
    }

    pub(super) fn open_pipeline(
        &self,
        cpus: Option<CpuMask>,
        stack_size: Option<ByteLen>,
    ) -> Result<raw::Pipeline, CoiError> {
        let handle = self.with_session(|session| self.add_pipeline(session, cpus, stack_size))?;
        // Waiting for the answer also makes sure that the sink has opened the pipeline's pipes,
        // which a forked child of the host may remove at any time.
        if self.emulation.is_some() {
            let detach = Request::new(Operation::Detach, 0, &[]);
            let call =
                self.with_session(|it| Ok(it.submit(&self.liveness, handle, detach, &[])?))?;
            self.answer(&call, WaitMode::Wait).transpose()?;
        }
        Ok(handle)
    }

    fn add_pipeline(
        &self,
        session: &mut Session,
        cpus: Option<CpuMask>,
        stack_size: Option<ByteLen>,
    ) -> Result<raw::Pipeline, SessionError> {
        if session.pipelines.len() == raw::MAX_PIPELINES {
            // One pipeline is taken for this backend's own requests.
            return Err(CoiError::Limit { what: "pipelines", limit: raw::MAX_PIPELINES - 1 }.into());
        }
        cpus.map_or(Ok(()), |cpus| self.check_mask(cpus))?;
        let pipes = self.emulation.as_ref().map(|emulation| &emulation.pipes);
        let failed = |cause| CoiError::system("make a pipeline in the COI emulator", cause);
        if let Some(pipes) = pipes {
            check_spare_files()?;
            pipes.restore_folder().map_err(failed)?;
        }
        // SAFETY: a session exists only until its process is destroyed, so that handle is live.
        let pipeline = unsafe { session.api.create_pipeline(session.process, cpus, stack_size) }?;
        session.pipelines.insert(pipeline);
        pipes.map_or(Ok(()), |pipes| pipes.hold(pipeline)).map_err(failed)?;
        Ok(pipeline)
    }

    fn check_mask(&self, cpus: CpuMask) -> Result<(), Failure> {
        let status = match cpus.threads().last() {
            // The emulator aborts on any mask.
            _ if self.emulation.is_some() => Status::NotSupported,
            Some(highest) if highest < self.threads => return Ok(()),
            _ => Status::OutOfRange,
        };
        Err(Failure { function: "COIPipelineCreate", status })
    }

    pub(super) fn destroy_pipeline(&self, pipeline: Pipeline) -> Result<(), CoiError> {
        let Pipeline { handle, last_call } = pipeline;
        // The emulator would drop the queue, and Intel's library would drain it under our lock.
        // A failure of the call goes to whoever waits for it.
        let _ = self.wait(&last_call);
        self.with_session(|session| {
            check_listed(session.pipelines.remove(&handle), "COIPipelineDestroy")?;
            // SAFETY: the handle was listed until now, and is not any more.
            unsafe { session.api.destroy_pipeline(handle) }?;
            self.emulation.iter().for_each(|emulation| emulation.pipes.release(handle));
            Ok(())
        })
    }

    /// # Safety
    /// `output` stays writable, and is not otherwise used, until a wait or a poll has seen the
    /// returned event fire. `input` meets the conditions of the sink's function.
    pub(super) unsafe fn run(
        &self,
        pipeline: &mut Pipeline,
        function: u64,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        let capacity = output.len().as_usize();
        if input.len().max(capacity) > MAX_MESSAGE {
            return Err(CoiError::Limit { what: "bytes in a message", limit: MAX_MESSAGE });
        }
        let request = Request { capacity, ..Request::new(Operation::Call, function, input) };
        let after = self.dependencies(after);
        let mut call = None;
        let submitted = self.with_session(|session| {
            call = Some(session.submit(&self.liveness, pipeline.handle, request, &after)?);
            Ok(())
        });
        // A call that has already killed the process still has an event, which takes the blame.
        let Some(call) = call else { return submitted.map(|()| Event::DONE) };
        // SAFETY: the call's capacity is the length of `output`, which the caller keeps writable
        // until it has seen this event fire.
        pipeline.last_call = unsafe { Event::of_call(call, output) };
        Ok(pipeline.last_call.clone())
    }
}
