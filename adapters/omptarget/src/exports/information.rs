//! LLVM's routines that tell of the devices, and of what happens on them.

use std::ffi::c_int;
use std::io::Write;

use offsim_ports::CoiError;
use offsim_runtime_sink::stdio;

use super::routine::routine;
use crate::observers::{StartTool, describe_table};
use crate::runtime::Caller;
use crate::start;

fn print(text: &str) {
    stdio::flush_pending();
    let mut output = std::io::stdout().lock();
    let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(topics: u32) {
    if let Some(library) = start::library() {
        library.observers.info.set(topics);
    }
}

/// Prints a device's properties. The result is 1 if there is such a device, and else 0.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: c_int) -> c_int {
    let describe = |caller: Caller| {
        let count = caller.device_count();
        let device =
            caller.device(number)?.ok_or(CoiError::NoSuchEngine { index: number.into(), count })?;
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
    let Some(runtime) = start::library().map(|library| &library.runtime) else { return };
    for device in runtime.platform().started() {
        print(&format!("device {}: {}\n", device.index(), describe_table(runtime, device)));
    }
}

/// Lets another component look up a tool's callbacks, as this library does.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_libomptarget_connect(component: Option<&'static StartTool>) {
    let tool = start::library().and_then(|library| library.observers.connect_tool());
    if let Some((tool, component)) = tool.zip(component) {
        // SAFETY: LLVM's interface requires the component's functions to keep to OMPT's.
        unsafe { tool.introduce(component) };
    }
}
