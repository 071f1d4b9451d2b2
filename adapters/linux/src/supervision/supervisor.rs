//! The front process and the supervisor.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{fmt, io};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getppid, getrlimit, set_child_subreaper,
    set_parent_process_death_signal, setpgid, setrlimit, wait,
};

use super::descendants;
use super::signals::{self, Event, Inherited, exit_as};
use crate::signal::SignalSet;

/// Proof that this process is the supervisor.
pub struct Supervisor {
    front: Pid,
    inherited: Inherited,
}

/// How a supervised program has ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// The status of the process that the supervisor started.
    pub status: ExitStatus,
    /// Whether a signal was sent to the run or ended that process. All other processes of the run
    /// have then been ended too.
    pub was_interrupted: bool,
}

impl Supervisor {
    /// Splits this process in two, and returns in the supervisor. The front never returns, and runs
    /// no destructors.
    ///
    /// From here on no signal that can be caught ends the supervisor, so it always gets to report.
    ///
    /// # Safety
    /// The process has only one thread. The supervisor would lack any other, and so could find its
    /// data half changed.
    pub unsafe fn fork() -> io::Result<Self> {
        let (front, inherited) = (getpid(), Inherited::take_over());
        // SAFETY: there is no other thread, so the child has a consistent copy of all memory.
        let child = unsafe { libc::fork() };
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(supervisor) = Pid::from_raw(child) {
            exit_as(wait_for(supervisor, || false)?.status);
        }
        set_child_subreaper(Some(getpid()))?;
        // This signal only wakes `wait_for` up, which then sees that the parent has changed.
        set_parent_process_death_signal(Some(Signal::CHILD))?;
        Ok(Self { front, inherited })
    }

    /// Runs `command` until its process ends. Signals that are sent to the front go to that process.
    pub fn run(self, command: &mut Command) -> io::Result<Ending> {
        let inherited = self.inherited;
        let restore = move || {
            inherited.restore();
            Ok(())
        };
        // SAFETY: `restore` only sets a signal's action and the signal mask. Both calls are
        // async-signal-safe, and it neither allocates nor locks.
        let program = Pid::from_child(&unsafe { command.pre_exec(restore) }.spawn()?);

        // The program must inherit none of these changes, so they come after its start.
        let _ = setpgid(None, None);
        // Outside the terminal's foreground group, writing to the terminal could stop this process.
        SignalSet::of([libc::SIGTTOU]).apply(libc::SIG_BLOCK);
        // The supervisor holds a descriptor for the log of each process that is alive.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

        let ending = wait_for(program, || getppid() != Some(self.front))?;
        if ending.was_interrupted {
            descendants::end_all();
        }
        Ok(ending)
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supervisor").field("front", &self.front).finish_non_exhaustive()
    }
}

/// Passes signals on to `child` until it ends, and kills it once `is_abandoned` says so. It reaps
/// every other child too, since a subreaper inherits the processes whose parents have ended.
fn wait_for(child: Pid, is_abandoned: impl Fn() -> bool) -> io::Result<Ending> {
    let mut was_signalled = false;
    loop {
        while let Some((process, status)) = wait(WaitOptions::NOHANG)? {
            if process == child {
                let status = ExitStatus::from_raw(status.as_raw());
                let was_interrupted = was_signalled || status.signal().is_some();
                return Ok(Ending { status, was_interrupted });
            }
        }
        // Only `SIGKILL` can have ended the front, and it was meant for the program.
        if is_abandoned() {
            signals::send(child, libc::SIGKILL);
        }
        match signals::wait()? {
            Event::Child | Event::Keyboard => {}
            Event::Relay(signal) => {
                was_signalled = true;
                signals::send(child, signal);
            }
        }
    }
}
