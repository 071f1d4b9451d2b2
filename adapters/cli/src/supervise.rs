//! Running a program to its end, in order to report on it afterwards.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use signal_hook::consts::TERM_SIGNALS;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;

use crate::error::Error;

/// Runs `command`. A signal that would end this process goes to the program instead.
pub(crate) fn run_to_end(mut command: Command) -> Result<ExitStatus, Error> {
    let program = command.get_program().to_owned();
    let failed = |cause| Error::Exec { program: program.clone(), cause };
    // The program starts first, so that it ignores the signals that we were told to ignore.
    let mut child = command.spawn().map_err(failed)?;
    let ending = TERM_SIGNALS.iter().chain(&[signal_hook::consts::SIGHUP]);
    let mut signals = SignalsInfo::<WithOrigin>::new(ending).map_err(failed)?;
    let (pid, handle) = (Pid::from_child(&child), signals.handle());
    std::thread::spawn(move || {
        // A terminal's signals have no sender, and reach the program by themselves.
        for origin in signals.forever().filter(|origin| origin.process.is_some()) {
            Signal::from_named_raw(origin.signal).map(|signal| kill_process(pid, signal));
        }
    });
    let status = child.wait().map_err(failed);
    handle.close();
    status
}

/// Ends as the program did.
pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1).cast_unsigned() as u8);
    };
    // Our core file would replace the program's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = emulate_default_handler(signal);
    ExitCode::from(128 | signal.cast_unsigned() as u8)
}
