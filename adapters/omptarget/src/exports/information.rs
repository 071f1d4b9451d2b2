//! LLVM's routines that tell of the devices, and of what happens on them.

use std::ffi::c_int;
use std::io::Write;

use offsim_ports::CoiError;
use offsim_runtime_sink::stdio;

use super::memory::{routine, side};
use crate::runtime::Runtime;
use crate::watch::{StartTool, describe_table};

fn print(text: &str) {
    stdio::flush_pending();
    let mut output = std::io::stdout().lock();
    let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(topics: u32) {
    if let Some(runtime) = Runtime::get() {
        runtime.watchers.info.set(topics);
    }
}

/// Returns 1 if it has printed, and else 0.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: c_int) -> c_int {
    let describe = || {
        let count = Runtime::get().map_or(0, Runtime::device_count);
        let device = side(number)?.ok_or(CoiError::NoSuchEngine { index: number.into(), count })?;
        let info = device.info()?;
        let placement = if device.is_unified() { "the host's process" } else { "its own process" };
        print(&format!(
            "device {number}: {}\n  memory:  {}\n  threads: {}\n  runs in: {placement}\n",
            info.name, info.memory, info.threads
        ));
        Ok(())
    };
    routine("__tgt_print_device_info", describe).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    let Some(runtime) = Runtime::get() else { return };
    for device in runtime.engine.started() {
        print(&format!("device {}: {}\n", device.index(), describe_table(runtime, device)));
    }
}

/// Lets another component look up a tool's callbacks, as this library does.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_libomptarget_connect(component: Option<&'static StartTool>) {
    if let Some((runtime, component)) = Runtime::get().zip(component) {
        // SAFETY: the caller's functions keep to OMPT's interface.
        unsafe { runtime.watchers.connect_component(component) };
    }
}
