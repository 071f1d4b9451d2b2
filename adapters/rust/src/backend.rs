//! The backend that the cargo features choose, on both sides.

use offsim_ports::SinkProgram;
use offsim_sim_device::{Config, Simulator, sink_constructor};

use crate::kernel::RustKernels;
use crate::{Builder, Error, ErrorKind};

pub(crate) type Engine = offsim_runtime_host::Engine<Simulator>;

const SINK_NAME: &str = "rust";

sink_constructor!(SINK_NAME, |sink| offsim_runtime_sink::serve(sink, &RustKernels));

pub(crate) fn engine(&Builder { devices, memory }: &Builder) -> Result<Engine, Error> {
    let (devices, memory) =
        (devices.map(|count| count.to_string()), memory.map(|bytes| bytes.to_string()));
    let config = Config::from_env_or(devices.as_deref(), memory.as_deref());
    let config = config.map_err(|cause| Error::new(ErrorKind::Setting, cause))?;
    Ok(Engine::new(Simulator::new(config), || SinkProgram::in_this_executable(SINK_NAME)))
}
