//! `offsim replay`: runs a recorded kernel in the runtime library, which the loader starts as a program.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;

use offsim_ports::Cause;

use crate::error::Error;
use crate::libdir::{self, OMPTARGET};
use crate::run::on_runtimes;

pub(crate) fn replay(file: &Path) -> Result<ExitCode, Error> {
    let loader = offsim_linux::modules::interpreter();
    let mut command = on_runtimes(loader.as_os_str())?;
    command.arg(libdir::ensure()?.join(OMPTARGET)).arg("replay").arg(file);
    let status = command.status().map_err(|cause| Error::Exec { program: loader.into(), cause })?;
    match status.signal() {
        Some(signal) => Err(Error::Replay(Cause::Signal(signal))),
        None => Ok(ExitCode::from(status.code().unwrap_or(0).to_le_bytes()[0])),
    }
}
