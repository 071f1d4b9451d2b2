//! A process: the way to its handles, and its end.

use std::ffi::CString;
use std::sync::{Arc, Once};
use std::time::Duration;

use offsim_domain::ByteLen;
use offsim_ports::{Cause, CoiError};
use parking_lot::Mutex;

use super::call::Request;
use super::session::{Fault, Session};
use crate::checked::{Failure, HostApi};
use crate::emulator::{Emulation, SignalsBlocked};
use crate::vitals::{Purpose, Vitals};
use crate::wire::Operation;

/// How long an idle sink has for its exit handlers.
const GRACE: Duration = Duration::from_secs(5);

/// A program that runs on a COI device. Dropping it stops it.
#[derive(Debug)]
pub struct Process {
    pub(super) link: Arc<Link>,
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) vitals: Arc<Vitals>,
    /// There is none once the process is stopped. Nobody waits for an event while holding it.
    pub(super) session: Mutex<Option<Session>>,
    /// There is none on Intel's library.
    pub(super) emulation: Option<Emulation>,
    pub(super) memory: ByteLen,
    pub(super) threads: u32,
    pub(super) stack_size: Option<ByteLen>,
    pub(super) library_path: Option<CString>,
    pub(super) shares_symbols: bool,
    pub(super) stopping: Once,
}

impl Link {
    /// Runs `body` on the handles, if the process is alive.
    pub(super) fn with_session<T>(
        &self,
        body: impl FnOnce(&mut Session) -> Result<T, Fault>,
    ) -> Result<T, CoiError> {
        self.vitals.check_owner()?;
        let mut session = self.session.lock();
        self.vitals.check()?;
        let session = session.as_mut().ok_or_else(|| self.vitals.death(Purpose::Service))?;
        let _quiet = self.emulation.is_some().then(SignalsBlocked::new);
        match body(session) {
            // The stand-in may have made up what the emulator was told.
            _ if self.vitals.is_gone() => Err(self.vitals.death(Purpose::Service)),
            Ok(value) => Ok(value),
            Err(Fault::Coi(failure)) => Err(self.vitals.explain(failure, Purpose::Service)),
            Err(Fault::Other(error)) => Err(error),
        }
    }

    /// The library, to wait for an event in, unless the process is stopped.
    pub(super) fn api(&self) -> Option<Arc<HostApi>> {
        self.session.lock().as_ref().map(|session| Arc::clone(&session.api))
    }

    /// Ends the process, and releases all that it had.
    pub(super) fn stop(&self) {
        if self.vitals.check_owner().is_err() {
            return;
        }
        self.stopping.call_once(|| {
            let mut session = self.session.lock();
            let is_idle = self.vitals.condemn();
            let Some(session) = session.take() else { return };
            let outcome = match &self.emulation {
                Some(emulation) => self.stop_emulated(emulation, session, is_idle),
                None => self.stop_real(session, is_idle),
            };
            if let Err(failure) = outcome {
                tracing::debug!("while stopping a device, {}", CoiError::from(failure));
            }
        });
    }

    fn stop_real(&self, session: Session, is_idle: bool) -> Result<(), Failure> {
        let Session { api, process, buffers, .. } = session;
        let grace = if is_idle { GRACE } else { Duration::ZERO };
        // SAFETY: the session lists live handles, and ends here.
        let outcome = unsafe { api.destroy_process(process, Some(grace)) };
        self.vitals.expire(Cause::Stopped);
        // Until the process is gone, it may hold references that the calls below would wait for.
        outcome?;
        // SAFETY: as above.
        let destroy = |buffer| unsafe { api.destroy_buffer(buffer) };
        buffers.into_keys().map(destroy).fold(Ok(()), Result::and)
    }

    /// The sink goes first, so that there is one way to clear up, however it ended.
    fn stop_emulated(
        &self,
        emulation: &Emulation,
        session: Session,
        is_idle: bool,
    ) -> Result<(), Failure> {
        let exit = Request::new(Operation::Exit, 0, &[]);
        if is_idle && session.submit(&self.vitals, session.control, exit, &[]).is_ok() {
            self.vitals.allow(GRACE);
        }
        emulation.kill_sink();
        self.vitals.wait_until(|| false);

        let _quiet = SignalsBlocked::new();
        // Dropping the last `api` unloads this copy of the emulator, which removes its folder.
        let Session { api, process, pipelines, buffers, .. } = session;
        emulation.stand_in.take_over();
        let mut outcome = Ok(());
        // SAFETY: the session lists all of the live handles, and ends here.
        unsafe {
            for pipeline in pipelines {
                outcome = outcome.and(api.destroy_pipeline(pipeline));
                emulation.stand_in.release(pipeline);
            }
            emulation.stand_in.close_forgotten_pipes();
            for buffer in buffers.into_keys() {
                emulation.stand_in.take_over();
                outcome = outcome.and(api.destroy_buffer(buffer));
            }
            outcome.and(api.destroy_process(process, None))
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.link.vitals.check_owner().is_err() {
            // Unloading the emulator in a forked child would remove the parent's files.
            std::mem::forget(Arc::clone(&self.link));
        }
        self.link.stop();
    }
}
