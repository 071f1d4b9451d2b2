//! This library as the device's program.

use std::ffi::OsStr;
use std::sync::OnceLock;

use offsim_domain::wire::{Failure, Words};
use offsim_ports::SinkPort;
use offsim_runtime_sink::{Kernels, call_with_words, serve, stdio};
use offsim_sim_device::SimSink;

use crate::libomp::DeviceThreads;
use crate::replay;

pub(crate) const SINK_NAME: &str = "omptarget";

/// Which device this process is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub(crate) index: u32,
    pub(crate) count: u32,
}

static IDENTITY: OnceLock<Identity> = OnceLock::new();

/// On the host there is none.
#[inline]
pub(crate) fn identity() -> Option<Identity> {
    IDENTITY.get().copied()
}

pub(crate) struct OpenMpKernels {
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
    pub(crate) unsafe fn in_own_process(identity: Identity, libomp: Option<&OsStr>) -> Self {
        IDENTITY.get_or_init(|| identity);
        stdio::buffer_by_line();
        // SAFETY: the conditions are the caller's.
        Self::new(unsafe { DeviceThreads::start(libomp) })
    }
}

impl Kernels for OpenMpKernels {
    #[inline]
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        crate::check::before_kernel();
        // SAFETY: the host found the function in an image, and passes the compiler's arguments.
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

#[cfg_attr(test, expect(dead_code, reason = "a test executable has an entry point of its own"))]
extern "C" fn device_main() -> std::ffi::c_int {
    // SAFETY: the process has only just started.
    if let Some(sink) = unsafe { SimSink::connect(SINK_NAME) } {
        let identity = Identity { index: sink.engine_index(), count: sink.engine_count() };
        let libomp = std::env::args_os().nth(1);
        // SAFETY: as above.
        serve(sink, &unsafe { OpenMpKernels::in_own_process(identity, libomp.as_deref()) })
    }
    match &std::env::args_os().collect::<Vec<_>>()[..] {
        // SAFETY: as above.
        [_, command, file] if command == "replay" => unsafe { replay::main(file.as_ref()) },
        _ => {
            eprintln!("This is offsim's libomptarget. Use it with `offsim run -- PROGRAM`.");
            2
        }
    }
}

#[cfg(not(test))]
offsim_runtime_sink::library_main!(device_main);
