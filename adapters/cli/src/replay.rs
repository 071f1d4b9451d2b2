//! `offsim replay`. The kernel runs in the runtime library, which is also a program.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;

use offsim_ports::Cause;

use crate::error::Error;
use crate::libdir::{self, OMPTARGET};
use crate::run::on_runtimes;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

pub(crate) fn replay(file: &Path) -> Result<ExitCode, Error> {
    let mut command = on_runtimes(OsStr::new(LOADER))?;
    command.arg(libdir::ensure()?.join(OMPTARGET)).arg("replay").arg(file);
    let status = command.status().map_err(|cause| Error::Exec { program: LOADER.into(), cause })?;
    match status.signal() {
        Some(signal) => Err(Error::Replay(Cause::Signal(signal))),
        None => Ok(ExitCode::from(status.code().unwrap_or(0).to_le_bytes()[0])),
    }
}
