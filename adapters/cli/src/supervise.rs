//! Running a program to its end, and collecting its logs in order to report on it afterwards.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, ExitCode, ExitStatus};

use offsim_linux::log_channel::{Collector, Received};
use offsim_linux::supervision::{Ending, Supervisor, exit_as};

use crate::error::Error;

/// Runs `command`, and gives `sink` the log of each of its processes.
///
/// The environment `variable` tells the processes where their logs go. They also go to `outer`,
/// which is the value that an enclosing command has given that variable.
///
/// This returns in a child process, which outlives every signal that is meant for the program.
pub(crate) fn run_to_end(
    mut command: Command,
    variable: &str,
    outer: Option<&OsStr>,
    sink: impl FnMut(io::Result<Received>) + Send,
) -> Result<Ending, Error> {
    let collector = Collector::new().map_err(Error::Supervise)?;
    command.env(variable, collector.addresses(outer));
    // SAFETY: `check` and `profile` start no thread before this. The collector's comes below.
    let supervisor = unsafe { Supervisor::fork() }.map_err(Error::Supervise)?;
    let ending = collector.collect_during(sink, || supervisor.run(&mut command));
    ending
        .map_err(Error::Supervise)?
        .map_err(|cause| Error::Exec { program: command.get_program().into(), cause })
}

/// Ends this command as the program has ended.
pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
    exit_as(status)
}
