//! The driver of Intel's sampling profiler, SEP.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// The driver's usual device file.
pub const DEFAULT_DEVICE: &str = "/dev/sep3.8/c";

const PAUSE: libc::Ioctl = libc::_IO(99, 31);
const RESUME: libc::Ioctl = libc::_IO(99, 32);

/// Asks the driver at `device` to resume sampling, or to pause it.
pub fn switch(device: &Path, is_on: bool) -> io::Result<()> {
    let driver = File::options().read(true).write(true).open(device)?;
    // SAFETY: the descriptor is open, and neither request takes an argument.
    let status = unsafe { libc::ioctl(driver.as_raw_fd(), if is_on { RESUME } else { PAUSE }) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
