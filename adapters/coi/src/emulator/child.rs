//! The sink's process, and the thread that waits for it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};

use offsim_domain::intel::Environment;
use offsim_linux::child::tie_to_this_thread;
use offsim_linux::sync::Mutex;
use offsim_linux::thread::spawn_quiet;
use offsim_ports::{Cause, SinkProgram};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::wire::STACK_OVERFLOW;

/// Starts `program`, and returns a pidfd for it. `at_end` is called once it is reaped.
pub(super) fn spawn(
    program: &SinkProgram,
    environment: Environment,
    at_end: impl FnOnce(Cause) + Send + 'static,
) -> io::Result<OwnedFd> {
    let mut command = command(program, environment);
    let started = Arc::new(OnceLock::new());
    let report = {
        let started = Arc::clone(&started);
        move |outcome| _ = started.set(Mutex::new(Some(outcome)))
    };
    // Linux kills the sink when the *thread* that started it ends, so this thread outlives it.
    spawn_quiet(c"offsim-watcher", None, move || match start(&mut command) {
        Ok((mut child, pidfd)) => {
            report(Ok(pidfd));
            // The wait fails if the program has reaped our child itself.
            let status = child.wait().ok();
            let cause = status.and_then(|status| {
                status.code().map(Cause::Exit).or(status.signal().map(cause_of))
            });
            at_end(cause.unwrap_or(Cause::Unknown));
        }
        Err(error) => report(Err(error)),
    })?;
    started.wait().lock().take().expect("only this thread takes the outcome")
}

fn cause_of(signal: i32) -> Cause {
    if signal == STACK_OVERFLOW { Cause::StackOverflow } else { Cause::Signal(signal) }
}

fn command(program: &SinkProgram, environment: Environment) -> Command {
    let mut command = Command::new(&program.executable);
    command.args(&program.arguments).env_clear().envs(environment).stdin(Stdio::null());
    if !program.shows_output {
        command.stdout(Stdio::null()).stderr(Stdio::null());
    }
    tie_to_this_thread(&mut command);
    command
}

fn start(command: &mut Command) -> io::Result<(Child, OwnedFd)> {
    let mut child = command.spawn()?;
    match pidfd_open(Pid::from_child(&child), PidfdFlags::empty()) {
        Ok(pidfd) => Ok((child, pidfd)),
        Err(errno) => {
            let _ = child.kill().and_then(|()| child.wait());
            Err(errno.into())
        }
    }
}
