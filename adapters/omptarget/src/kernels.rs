//! Running clang's kernels on a device.

use std::ffi::OsStr;

use offsim_domain::wire::{Failure, Words};
use offsim_runtime_host::openmp::DeviceIdentity;
use offsim_runtime_sink::{Kernels, call_with_words, stdio};

use crate::libomp::DeviceThreads;
use crate::{identity, kernel_accesses};

/// The name by which a backend starts this library as a device's program.
pub(crate) const SINK_NAME: &str = "omptarget";

pub(crate) struct OpenMpKernels {
    /// A program that is not linked to libomp has none.
    threads: Option<DeviceThreads>,
}

impl OpenMpKernels {
    pub(crate) fn new(threads: Option<DeviceThreads>) -> Self {
        Self { threads }
    }

    /// Makes this process the device `identity`. `libomp` is the host's file, if that is known.
    ///
    /// # Safety
    /// No other thread is running.
    pub(crate) unsafe fn in_own_process(identity: DeviceIdentity, libomp: Option<&OsStr>) -> Self {
        identity::set(identity);
        stdio::buffer_by_line();
        // SAFETY: no other thread is running, so none reads the environment while it changes.
        Self::new(unsafe { DeviceThreads::start(libomp) })
    }
}

impl Kernels for OpenMpKernels {
    #[inline]
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        kernel_accesses::before_kernel();
        // SAFETY: the call comes from this library's host side, which found the function in an
        // image and passes the arguments that the compiler listed for it.
        let kernel = || unsafe { call_with_words(call.function, call.arguments) };
        match &self.threads {
            Some(threads) if call.thread_limit != 0 => {
                threads.with_limit(call.thread_limit, kernel);
            }
            _ => kernel(),
        }
        stdio::flush_pending();
        Ok(())
    }
}
