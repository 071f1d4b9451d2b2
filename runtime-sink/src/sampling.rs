//! Keeping a profiler on only while kernels run.

use std::fmt;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// Where the driver of Intel's sampling profiler is, unless `SEP_DEVICE` says.
const SEP_DEVICE: &str = "/dev/sep3.8/c";
const SEP_PAUSE: libc::Ioctl = libc::_IO(99, 31);
const SEP_RESUME: libc::Ioctl = libc::_IO(99, 32);

/// A switch that is on while any kernel runs.
pub struct Sampling {
    switch: Box<dyn Fn(bool) + Send + Sync>,
    /// It is held while the switch is thrown, so that the two orders cannot cross.
    running: Mutex<u32>,
}

impl Sampling {
    /// Calls `switch` with `true` before the first of the kernels that overlap, and with `false`
    /// after the last.
    pub fn new(switch: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self { switch: Box::new(switch), running: Mutex::new(0) }
    }

    /// The switch of Intel's profiler, if `SEP_MONITOR` asks for it.
    pub fn from_env() -> Option<Self> {
        std::env::var("SEP_MONITOR").ok()?.trim().parse::<u32>().ok().filter(|&on| on != 0)?;
        let device = std::env::var_os("SEP_DEVICE").filter(|path| !path.is_empty());
        let device = device.map_or_else(|| SEP_DEVICE.into(), PathBuf::from);
        // No profiler need be running, so a failure is no error.
        Some(Self::new(move |is_on| {
            if let Ok(driver) = File::options().read(true).write(true).open(&device) {
                // SAFETY: neither request takes an argument.
                unsafe {
                    libc::ioctl(driver.as_raw_fd(), if is_on { SEP_RESUME } else { SEP_PAUSE })
                };
            }
        }))
    }

    /// Keeps the switch on until the result is dropped.
    pub(crate) fn resume(&self) -> Resumed<'_> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        if *running == 0 {
            (self.switch)(true);
        }
        *running += 1;
        Resumed(self)
    }
}

pub(crate) struct Resumed<'a>(&'a Sampling);

impl Drop for Resumed<'_> {
    fn drop(&mut self) {
        let mut running = self.0.running.lock().unwrap_or_else(PoisonError::into_inner);
        *running -= 1;
        if *running == 0 {
            (self.0.switch)(false);
        }
    }
}

impl fmt::Debug for Sampling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampling").field("running", &self.running).finish_non_exhaustive()
    }
}
