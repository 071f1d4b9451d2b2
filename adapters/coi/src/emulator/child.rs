//! The sink's process, and the thread that waits for it.

use std::ffi::c_int;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use offsim_domain::intel::Environment;
use offsim_ports::{Cause, SinkProgram};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::signals::{self, SignalsBlocked};

/// Signals that are sent to a whole process group, such as Ctrl-C's. The sink blocks them, since
/// it is for the host to decide whether they end the program.
const GROUP_SIGNALS: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// Starts `program`, and returns a pidfd for it. `at_end` is called once it is reaped.
pub(super) fn spawn(
    program: &SinkProgram,
    environment: Environment,
    at_end: impl FnOnce(Cause) + Send + 'static,
) -> io::Result<OwnedFd> {
    let mut command = command(program, environment);
    let (report, started) = mpsc::sync_channel(1);
    // Linux kills the sink when the *thread* that started it ends, so this one outlives it.
    let watch = move || match start(&mut command) {
        Ok((mut child, pidfd)) => {
            let _ = report.send(Ok(pidfd));
            // It fails if the program has reaped our child itself.
            let status = child.wait().ok();
            let cause = status.and_then(|status| {
                status.code().map(Cause::Exit).or(status.signal().map(Cause::Signal))
            });
            at_end(cause.unwrap_or(Cause::Unknown));
        }
        Err(error) => _ = report.send(Err(error)),
    };
    let quiet = SignalsBlocked::new();
    std::thread::Builder::new().name("offsim-watcher".into()).spawn(watch)?;
    drop(quiet);
    started.recv().map_err(io::Error::other)?
}

fn command(program: &SinkProgram, environment: Environment) -> Command {
    let mut command = Command::new(&program.executable);
    command.args(&program.arguments).env_clear().envs(environment).stdin(Stdio::null());
    if !program.shows_output {
        command.stdout(Stdio::null()).stderr(Stdio::null());
    }
    let (host, blocked) = (process::getpid(), signals::set_of(GROUP_SIGNALS));
    let tie_to_host = move || {
        signals::block_only(&blocked);
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() == Some(host) { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    // SAFETY: it only makes system calls.
    unsafe { command.pre_exec(tie_to_host) };
    command
}

fn start(command: &mut Command) -> io::Result<(Child, OwnedFd)> {
    let mut child = command.spawn()?;
    match process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty()) {
        Ok(pidfd) => Ok((child, pidfd)),
        Err(errno) => {
            let _ = child.kill().and_then(|()| child.wait());
            Err(errno.into())
        }
    }
}
