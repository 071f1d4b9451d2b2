//! Starting a process.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use offsim_domain::intel::Environment;
use offsim_linux::process::at_exit_once;
use offsim_linux::sync::Mutex;
use offsim_ports::{Cause, CoiError, Death, EngineInfo, SinkProgram};

use super::call::Request;
use super::driver::Driver;
use super::process::{Link, Process};
use super::session::Session;
use crate::checked::{Launch, Status};
use crate::liveness::{Liveness, Purpose};
use crate::raw;
use crate::wire::{Identity, NOT_EXPORTED, Operation, RUN_FUNCTION, SINK_VARIABLE};

impl Process {
    pub(super) fn start(
        driver: &Driver,
        engine: u32,
        info: &EngineInfo,
        program: &SinkProgram,
    ) -> Result<Self, CoiError> {
        // Without this refusal, each device would run `main` and start another device.
        if let Some(Identity { name, .. }) = Identity::from_environment() {
            let cause = format!("this process was started as the sink `{name}`, which it lacks");
            return Err(cannot_start(program, io::Error::other(cause)));
        }
        let identity =
            Identity { index: engine, count: driver.engine_count, name: program.name.clone() };
        let mut environment =
            program.environment.clone().unwrap_or_else(|| std::env::vars_os().collect());
        environment.insert(SINK_VARIABLE.into(), identity.to_value());

        let library_path = library_path(&environment);
        let process = |api, handle, emulation: Option<_>| Self {
            link: Arc::new(Link {
                liveness: Arc::new(Liveness::new(emulation.is_some())),
                session: Mutex::new(Some(Session::new(api, handle))),
                emulation,
                memory: info.memory,
                threads: info.threads,
                stack_size: program.stack_size,
                library_path: library_path.clone(),
                shares_symbols: program.shares_symbols,
            }),
        };
        let process = match &driver.emulator {
            None => {
                let handle =
                    launch(driver, engine, program, &environment, library_path.as_deref())?;
                process(Arc::clone(&driver.api), handle, None)
            }
            Some(emulator) => {
                let (api, handle, emulation) = emulator.create_process(engine)?;
                process(api, handle, Some(emulation))
            }
        };
        let link = &process.link;
        if let Some((emulator, emulation)) = driver.emulator.as_ref().zip(link.emulation.as_ref()) {
            emulator
                .start_sink(emulation, engine, program, environment, &link.liveness)
                .map_err(|cause| cannot_start(program, cause))?;
            stop_at_exit(link);
        }
        link.connect().map_err(|error| advise(program, error))?;
        Ok(process)
    }
}

/// `exit` destroys the emulator's globals under its threads, and leaves its buffers in `/dev/shm`.
/// So each process is stopped just before that. Exit handlers run in reverse order, so call this
/// after the emulator has registered its own.
fn stop_at_exit(link: &Arc<Link>) {
    let link = Arc::downgrade(link);
    at_exit_once(move || link.upgrade().iter().for_each(|link| link.stop()));
}

impl Link {
    /// Finds the sink's run function, and makes the pipeline for this backend's own requests.
    fn connect(&self) -> Result<(), CoiError> {
        self.with_session(|session| {
            // SAFETY: the session's process is live, and it is new, so this is its first lookup.
            session.function = unsafe { session.api.function(session.process, RUN_FUNCTION) }?;
            Ok(())
        })?;
        let control = self.open_pipeline(None, None)?;
        self.with_session(|session| {
            session.control = control;
            Ok(())
        })?;
        // The emulator ignores the size that it is given, and starts threads with the default.
        if let Some(size) = self.stack_size.filter(|_| self.emulation.is_some()) {
            let request = Request::new(Operation::SetStackSize, size.get(), &[]);
            self.order(request, "set the size of the device's stacks")?;
        }
        Ok(())
    }
}

/// Where Intel's library looks on the host for what the sink needs: in the sink's own path, and
/// then in the one that it would use by itself.
fn library_path(environment: &Environment) -> Option<CString> {
    let mut path = environment.get(OsStr::new("LD_LIBRARY_PATH"))?.clone();
    if let Some(usual) = std::env::var_os("SINK_LD_LIBRARY_PATH") {
        path.extend([":".as_ref(), usual.as_os_str()]);
    }
    CString::new(path.as_bytes()).ok()
}

/// Has Intel's library send the executable to the device, and run it there.
fn launch(
    driver: &Driver,
    engine: u32,
    program: &SinkProgram,
    environment: &Environment,
    library_path: Option<&CStr>,
) -> Result<raw::Process, CoiError> {
    let text = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
    let gather = || {
        let arguments = program.arguments.iter().map(|argument| text(&[argument]));
        let environment = environment.iter().map(|(name, value)| text(&[name, value]));
        Ok((
            std::fs::read(&program.executable)?,
            arguments.collect::<Result<Vec<_>, _>>()?,
            environment.collect::<Result<Vec<_>, _>>()?,
        ))
    };
    let (image, arguments, environment) =
        &gather().map_err(|cause| cannot_start(program, cause))?;
    let shows_output = program.shows_output;
    let launch = Launch { image, arguments, environment, shows_output, library_path };
    // There is no process yet, but COI may say that it died.
    let explain = |failure| Liveness::new(false).explain(failure, Purpose::Service);
    driver.api.create_process(engine, &launch).map_err(explain)
}

/// Says what to do, if the error is due to a run function that is not exported.
fn advise(program: &SinkProgram, error: CoiError) -> CoiError {
    let has_given_up =
        matches!(error, CoiError::ProcessDied(Death { cause: Cause::Exit(NOT_EXPORTED), .. }));
    if !has_given_up && Status::of(&error) != Some(Status::DoesNotExist) {
        return error;
    }
    let name = RUN_FUNCTION.to_string_lossy();
    let advice = format!(
        "it does not export `{name}`. Add this line to `main` in its build.rs: \
         println!(\"cargo::rustc-link-arg=-Wl,--export-dynamic-symbol={name}\");"
    );
    cannot_start(program, io::Error::other(advice))
}

fn cannot_start(program: &SinkProgram, cause: io::Error) -> CoiError {
    CoiError::system(format!("start {} on the device", program.executable.display()), cause)
}
