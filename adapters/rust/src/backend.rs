//! The backend that the cargo features choose, on both sides.

use offsim_ports::SinkProgram;
use offsim_sim_device::{Config, HostFault, Simulator, sink_constructor, trap_faults};

use crate::sink::RustKernels;
use crate::{Builder, Error, ErrorKind};

pub(crate) type Backend = Simulator;

const SINK_NAME: &str = "rust";

sink_constructor!(SINK_NAME, |sink| offsim_runtime_sink::serve(sink, &RustKernels::default()));

pub(crate) fn open(&Builder { devices, memory, .. }: &Builder) -> Result<Backend, Error> {
    let config = Config::from_env_or(devices, memory)
        .map_err(|cause| Error::new(ErrorKind::Setting, cause))?;
    trap_faults(report_fault);
    Ok(Simulator::new(config))
}

pub(crate) fn sink_program() -> SinkProgram {
    SinkProgram::in_this_executable(SINK_NAME)
}

/// Only `unsafe` code can follow a pointer that a kernel gave it.
fn report_fault(fault: HostFault) {
    if fault.device.is_some() {
        eprintln!("offsim: error: {fault}, outside any offload");
    }
}
