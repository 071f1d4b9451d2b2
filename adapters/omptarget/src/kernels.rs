//! Running clang's kernels on a device.

use std::ffi::OsStr;

use offsim_domain::openmp::Kernel;
use offsim_domain::plan::Passing;
use offsim_domain::wire::{Failure, Words};
use offsim_openmp_shared::listeners;
use offsim_runtime_host::openmp::DeviceIdentity;
use offsim_runtime_sink::{Kernels, call_with_words, stdio};
use smallvec::SmallVec;

use crate::libomp::{self, DeviceThreads};
use crate::{identity, indirect};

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
        if call.function == Kernel::define_indirect().function {
            let words =
                call.arguments.as_array().ok_or(Failure::Refused("a bad definition".into()))?;
            indirect::define(words.map(u64::from_ne_bytes));
            return Ok(());
        }
        // SAFETY: the call comes from this library's host side, which found the function in an
        // image and passes the arguments that the compiler listed for it, in that compiler's way.
        let kernel = || listeners::run_kernel(libomp::wrap, || unsafe { call_kernel(&call) });
        match &self.threads {
            Some(threads) => threads.run(&call, kernel),
            None => kernel(),
        }
        stdio::flush_pending();
        Ok(())
    }
}

/// # Safety
/// The function is sound to call with these arguments, passed in this way.
#[inline]
unsafe fn call_kernel(&Words { function, passing, arguments, .. }: &Words<'_>) {
    if passing == Passing::ByValue {
        // SAFETY: the function takes each of these words as a parameter.
        return unsafe { call_with_words(function, arguments) };
    }
    // The kernel loads the words as aligned values, which the message's bytes need not be.
    let values: SmallVec<[u64; 32]> = arguments.iter().map(|&it| u64::from_ne_bytes(it)).collect();
    let addresses: SmallVec<[&u64; 32]> = values.iter().collect();
    let array = addresses.as_ptr().expose_provenance().to_ne_bytes();
    // SAFETY: the function takes one array of addresses, and both lists outlive the call.
    unsafe { call_with_words(function, &[array]) };
}
