//! Pipelines, and the front end's calls on them.

use offsim_domain::{ByteLen, CpuMask, HostAddr, Span};
use offsim_ports::{CoiError, MAX_MESSAGE};

use super::Event;
use super::call::Request;
use super::process::Link;
use super::session::{Fault, Session, check_listed};
use crate::checked::{Failure, Patience, Status};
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
        // The answer also shows that the sink has opened the pipes, which a fork may soon remove.
        if self.emulation.is_some() {
            let detach = Request::new(Operation::Detach, 0, &[]);
            let call =
                self.with_session(|it| Ok(it.submit(&self.vitals, handle, detach, &[])?))?;
            self.answer(&call, Patience::Wait).transpose()?;
        }
        Ok(handle)
    }

    fn add_pipeline(
        &self,
        session: &mut Session,
        cpus: Option<CpuMask>,
        stack_size: Option<ByteLen>,
    ) -> Result<raw::Pipeline, Fault> {
        if session.pipelines.len() == raw::MAX_PIPELINES {
            // One is for our own requests.
            return Err(CoiError::Limit { what: "pipelines", limit: raw::MAX_PIPELINES - 1 }.into());
        }
        cpus.map_or(Ok(()), |cpus| self.check_mask(cpus))?;
        let stand_in = self.emulation.as_ref().map(|emulation| &emulation.stand_in);
        let failed = |cause| CoiError::system("make a pipeline in the COI emulator", cause);
        if let Some(stand_in) = stand_in {
            check_spare_files()?;
            stand_in.restore_folder().map_err(failed)?;
        }
        // SAFETY: the session's process is live.
        let pipeline = unsafe { session.api.create_pipeline(session.process, cpus, stack_size) }?;
        session.pipelines.insert(pipeline);
        stand_in.map_or(Ok(()), |stand_in| stand_in.hold(pipeline)).map_err(failed)?;
        Ok(pipeline)
    }

    fn check_mask(&self, cpus: CpuMask) -> Result<(), Failure> {
        let status = match cpus.threads().last() {
            // It would abort.
            _ if self.emulation.is_some() => Status::NotSupported,
            Some(highest) if highest < self.threads => return Ok(()),
            _ => Status::OutOfRange,
        };
        Err(Failure { function: "COIPipelineCreate", status })
    }

    pub(super) fn destroy_pipeline(&self, pipeline: Pipeline) -> Result<(), CoiError> {
        let Pipeline { handle, last_call } = pipeline;
        // The emulator would drop the queue, and Intel's library drain it under our lock. A failure
        // is for those who wait for the call to see.
        let _ = self.wait(&last_call);
        self.with_session(|session| {
            check_listed(session.pipelines.remove(&handle), "COIPipelineDestroy")?;
            // SAFETY: the handle was listed until now.
            unsafe { session.api.destroy_pipeline(handle) }?;
            self.emulation.iter().for_each(|emulation| emulation.stand_in.release(handle));
            Ok(())
        })
    }

    /// # Safety
    /// As for [`CoiPort::run`](offsim_ports::CoiPort::run).
    pub(super) unsafe fn run(
        &self,
        pipeline: &mut Pipeline,
        function: u64,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        let room = output.len().as_usize();
        if input.len().max(room) > MAX_MESSAGE {
            return Err(CoiError::Limit { what: "bytes in a message", limit: MAX_MESSAGE });
        }
        let request = Request { room, ..Request::new(Operation::Call, function, input) };
        let after = self.dependencies(after);
        let mut call = None;
        let submitted = self.with_session(|session| {
            call = Some(session.submit(&self.vitals, pipeline.handle, request, &after)?);
            Ok(())
        });
        // A call that has already killed the process still has an event, which takes the blame.
        let Some(call) = call else { return submitted.map(|()| Event::DONE) };
        // SAFETY: the conditions are the caller's.
        pipeline.last_call = unsafe { Event::of_call(call, output) };
        Ok(pipeline.last_call.clone())
    }
}
