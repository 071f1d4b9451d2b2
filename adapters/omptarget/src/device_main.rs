//! This library as a program: a device's, or the one behind `offsim replay`.

use offsim_ports::SinkPort;
use offsim_runtime_host::openmp::DeviceIdentity;
use offsim_runtime_sink::serve;

use crate::kernels::{OpenMpKernels, SINK_NAME};
use crate::replay;

#[cfg_attr(test, expect(dead_code, reason = "a test executable has an entry point of its own"))]
extern "C" fn main() -> std::ffi::c_int {
    // SAFETY: the process has only just started, so it has no other thread.
    if let Some(sink) = unsafe { offsim_backend::connect(SINK_NAME) } {
        let identity = DeviceIdentity { index: sink.engine_index(), count: sink.engine_count() };
        let libomp = std::env::args_os().nth(1);
        // SAFETY: connecting has started no thread that reads the environment.
        let kernels = unsafe { OpenMpKernels::in_own_process(identity, libomp.as_deref()) };
        // SAFETY: only this library's host side starts a sink of this name, and a backend's sink
        // passes on only what that host sent.
        unsafe { serve(sink, &kernels) }
    }
    match &std::env::args_os().collect::<Vec<_>>()[..] {
        // SAFETY: the process has no other thread, and the user has asked to run this recording.
        [_, command, file] if command == "replay" => unsafe { replay::main(file.as_ref()) },
        _ => {
            eprintln!("This is offsim's libomptarget. Use it with `offsim run -- PROGRAM`.");
            2
        }
    }
}

#[cfg(not(test))]
offsim_runtime_sink::library_main!(main);
