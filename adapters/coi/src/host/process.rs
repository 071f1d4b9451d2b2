//! A running process: access to its handles, requests to its sink, and stopping it.

use std::ffi::CString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use offsim_domain::ByteLen;
use offsim_linux::signal::Blocked;
use offsim_linux::sync::Mutex;
use offsim_ports::{Cause, CoiError};
use zerocopy::FromBytes;

use super::call::{Answer, Call, Request};
use super::session::{BufferRecord, Session, SessionError};
use crate::checked::{Failure, HostApi, WaitMode};
use crate::emulator::Emulation;
use crate::liveness::{Liveness, Purpose};
use crate::wire::Operation;

/// How long an idle sink has for its exit handlers.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(5);

/// A program that runs on a COI device. Dropping it stops it.
#[derive(Debug)]
pub struct Process {
    pub(super) link: Arc<Link>,
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) liveness: Arc<Liveness>,
    /// The handles, until the process is stopped. Nobody waits for an event under this lock.
    pub(super) session: Mutex<Option<Session>>,
    /// What the emulator needs besides. A process of Intel's library has none.
    pub(super) emulation: Option<Emulation>,
    pub(super) memory: ByteLen,
    pub(super) threads: u32,
    pub(super) stack_size: Option<ByteLen>,
    pub(super) library_path: Option<CString>,
    pub(super) shares_symbols: bool,
}

impl Link {
    /// Runs `body` on the handles, if the process is alive.
    pub(super) fn with_session<T>(
        &self,
        body: impl FnOnce(&mut Session) -> Result<T, SessionError>,
    ) -> Result<T, CoiError> {
        self.liveness.check_owner()?;
        let mut session = self.session.lock();
        self.liveness.check()?;
        let session = session.as_mut().ok_or_else(|| self.liveness.death(Purpose::Service))?;
        let _quiet = self.emulation.is_some().then(Blocked::all_but_crashes);
        match body(session) {
            // The keeper of the pipes may have made up what the emulator was told.
            _ if self.liveness.is_gone() => Err(self.liveness.death(Purpose::Service)),
            Ok(value) => Ok(value),
            Err(SessionError::Coi(failure)) => {
                Err(self.liveness.explain(failure, Purpose::Service))
            }
            Err(SessionError::Other(error)) => Err(error),
        }
    }

    /// The library in which to wait for an event, unless the process is stopped.
    pub(super) fn api(&self) -> Option<Arc<HostApi>> {
        self.session.lock().as_ref().map(|session| Arc::clone(&session.api))
    }

    /// The answer to one of this process's calls, if its event has fired.
    pub(super) fn answer<'a>(
        &self,
        call: &'a Call,
        mode: WaitMode,
    ) -> Option<Result<Answer<&'a [u8]>, CoiError>> {
        call.answer(|| self.api(), mode)
    }

    /// Has the sink perform a service, and waits for the word that it answers with.
    pub(super) fn ask(&self, request: Request<'_>) -> Result<Answer<u64>, CoiError> {
        let call = self.with_session(|session| {
            Ok(session.submit(&self.liveness, session.control, request, &[])?)
        })?;
        let answer = self.answer(&call, WaitMode::Wait).expect("a wait ends with an outcome")?;
        Ok(answer.and_then(|word| u64::read_from_bytes(word).map_err(|error| error.to_string())))
    }

    /// Like [`Self::ask`], but a refusal is an error. `action` completes the words "cannot …".
    pub(super) fn order(&self, request: Request<'_>, action: &str) -> Result<u64, CoiError> {
        self.ask(request)?.map_err(|reason| CoiError::system(action, io::Error::other(reason)))
    }

    /// Ends the process, and releases all that it had. A second caller waits for the first.
    pub(super) fn stop(&self) {
        if self.liveness.check_owner().is_err() {
            return;
        }
        let mut locked = self.session.lock();
        let is_idle = self.liveness.begin_stop();
        let Some(session) = locked.take() else { return };
        let api = Arc::clone(&session.api);
        let outcome = match &self.emulation {
            Some(emulation) => self.stop_emulated(emulation, session, is_idle),
            None => self.stop_real(session, is_idle),
        };
        drop(locked);
        // Dropping the last `api` unloads the process's copy of the emulator, which removes its
        // folder. That needs the loader's lock, so it waits until ours is released.
        drop(api);
        if let Err(failure) = outcome {
            tracing::debug!("while stopping a device, {}", CoiError::from(failure));
        }
    }

    fn stop_real(&self, session: Session, is_idle: bool) -> Result<(), Failure> {
        let Session { api, process, buffers, .. } = session;
        let time_limit = if is_idle { EXIT_TIME_LIMIT } else { Duration::ZERO };
        // SAFETY: the process's handle is live, and the session that held it ends here.
        let outcome = unsafe { api.destroy_process(process, Some(time_limit)) };
        self.liveness.record_end(Cause::Stopped);
        // Until the process is gone, it may hold references that the calls below would wait for.
        outcome?;
        // SAFETY: each listed buffer is live, and the list is used up here.
        let destroy = |buffer: BufferRecord| unsafe { api.destroy_buffer(buffer.handle) };
        buffers.into_values().map(destroy).fold(Ok(()), Result::and)
    }

    /// The sink is ended first, so that there is one way to clear up, however it ended.
    fn stop_emulated(
        &self,
        emulation: &Emulation,
        session: Session,
        is_idle: bool,
    ) -> Result<(), Failure> {
        let exit = Request::new(Operation::Exit, 0, &[]);
        if is_idle && session.submit(&self.liveness, session.control, exit, &[]).is_ok() {
            self.liveness.wait_for_end(EXIT_TIME_LIMIT);
        }
        emulation.kill_sink();
        self.liveness.wait_until(|| false);

        let _quiet = Blocked::all_but_crashes();
        let Session { api, process, pipelines, buffers, .. } = session;
        emulation.pipes.take_over();
        let mut outcome = Ok(());
        // SAFETY: each listed handle is live, and is destroyed once because the session ends here.
        // The forgotten pipes are closed only after every pipeline is destroyed and released.
        unsafe {
            for pipeline in pipelines {
                outcome = outcome.and(api.destroy_pipeline(pipeline));
                emulation.pipes.release(pipeline);
            }
            emulation.pipes.close_forgotten_pipes();
            for buffer in buffers.into_values() {
                emulation.pipes.take_over();
                outcome = outcome.and(api.destroy_buffer(buffer.handle));
            }
            outcome.and(api.destroy_process(process, None))
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.link.liveness.check_owner().is_err() {
            // Unloading the emulator in a forked child would remove the parent's files.
            std::mem::forget(Arc::clone(&self.link));
        }
        self.link.stop();
    }
}
