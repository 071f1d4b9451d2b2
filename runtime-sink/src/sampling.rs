//! Keeping a profiler on only while kernels run.

use std::fmt;
use std::path::PathBuf;

use offsim_linux::sampling;
use offsim_linux::sync::Mutex;

/// A switch that is on while any kernel runs.
pub struct Sampling {
    switch: Box<dyn Fn(bool) + Send + Sync>,
    /// The number of running kernels. The lock is held while `switch` is called, so that one
    /// thread's "off" cannot overtake another's "on".
    running: Mutex<u32>,
}

impl Sampling {
    /// Calls `switch` with `true` before the first of the kernels that overlap, and with `false`
    /// after the last.
    pub fn new(switch: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self { switch: Box::new(switch), running: Mutex::new(0) }
    }

    /// The switch of Intel's profiler, if `SEP_MONITOR` asks for it. `SEP_DEVICE` names its driver.
    pub fn from_env() -> Option<Self> {
        std::env::var("SEP_MONITOR").ok()?.trim().parse::<u32>().ok().filter(|&on| on != 0)?;
        let device = std::env::var_os("SEP_DEVICE").filter(|path| !path.is_empty());
        let device = device.map_or_else(|| sampling::DEFAULT_DEVICE.into(), PathBuf::from);
        // No profiler need be running, so a failure is no error.
        Some(Self::new(move |is_on| _ = sampling::switch(&device, is_on)))
    }

    /// Keeps the switch on until the result is dropped.
    pub(crate) fn resume(&self) -> Resumed<'_> {
        let mut running = self.running.lock();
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
        let mut running = self.0.running.lock();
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
