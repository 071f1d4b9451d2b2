//! The backend that the cargo features choose. In a build with both, `OFFSIM_BACKEND` does.

use std::sync::OnceLock;
use std::time::Duration;

use offsim_domain::{DeviceAddr, HostAddr};
use offsim_ports::Access;
use offsim_runtime_sink::{Kernels, serve};
#[cfg(feature = "sim")]
use offsim_sim_device::{
    Config, ConfigError, Fault, HostFault, SimSink, Simulator, handle_host_faults,
};

const VARIABLE: &str = "OFFSIM_BACKEND";

/// The names of the backends in this build. The first is the default.
const BUILT: &[&str] = &[
    #[cfg(feature = "sim")]
    "sim",
    #[cfg(feature = "coi")]
    "coi",
];

/// Any backend in this build.
#[cfg(all(feature = "sim", feature = "coi"))]
pub type Backend = offsim_ports::Either<Simulator, offsim_coi::Coi>;
/// The one backend in this build.
#[cfg(not(feature = "coi"))]
pub type Backend = Simulator;
/// The one backend in this build.
#[cfg(not(feature = "sim"))]
pub type Backend = offsim_coi::Coi;

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadChoice {
    /// This build has no backend of this name.
    #[error("{VARIABLE}: `{0}` is not a backend of this build, which has: {built}", built = BUILT.join(", "))]
    Backend(String),
    /// A variable is neither on nor off.
    #[error(transparent)]
    Switch(#[from] offsim_domain::BadSwitch),
    /// A fault is asked of a backend that has none.
    #[error("only the simulator can inject faults or end a kernel, and the backend is `coi`")]
    Faults,
    /// The simulator's settings are at fault.
    #[cfg(feature = "sim")]
    #[error(transparent)]
    Simulator(#[from] ConfigError),
}

/// The faults that a program asks for itself. Each replaces its variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Faults {
    /// The number of the allocation that fails.
    pub failed_allocation: Option<u64>,
    /// The number of the launch that loses its device.
    pub lost_launch: Option<u64>,
    /// The seed from which queued work is reordered.
    pub seed: Option<u64>,
    /// How long one kernel may run.
    pub timeout: Option<Duration>,
}

#[cfg(feature = "sim")]
impl Faults {
    fn as_typed(self) -> Vec<(Fault, String)> {
        let typed = [
            (Fault::FailAllocation, self.failed_allocation.map(|it| it.to_string())),
            (Fault::LoseDevice, self.lost_launch.map(|it| it.to_string())),
            (Fault::Reorder, self.seed.map(|it| it.to_string())),
            (
                Fault::Timeout,
                self.timeout.map(|it| format!("{}s {}ns", it.as_secs(), it.subsec_nanos())),
            ),
        ];
        typed.into_iter().filter_map(|(fault, text)| Some((fault, text?))).collect()
    }
}

/// Opens the chosen backend. `devices` and `memory` replace the simulator's variables. On COI,
/// `memory` is a limit, and the cards are as many as they are.
pub fn open(devices: Option<u32>, memory: Option<u64>) -> Result<Backend, BadChoice> {
    open_with(devices, memory, Faults::default())
}

/// As [`open`], with these faults.
pub fn open_with(
    devices: Option<u32>,
    memory: Option<u64>,
    faults: Faults,
) -> Result<Backend, BadChoice> {
    let typed = std::env::var_os(VARIABLE).unwrap_or_default();
    let typed = typed.to_string_lossy();
    match Some(typed.trim()).filter(|name| !name.is_empty()).unwrap_or(BUILT[0]) {
        #[cfg(feature = "sim")]
        name if name.eq_ignore_ascii_case("sim") => {
            let backend = Simulator::new(Config::from_env_or(devices, memory, &faults.as_typed())?);
            #[cfg(feature = "coi")]
            let backend = Backend::Left(backend);
            Ok(backend)
        }
        #[cfg(feature = "coi")]
        name if name.eq_ignore_ascii_case("coi") => {
            let _ = devices;
            if faults != Faults::default() {
                return Err(BadChoice::Faults);
            }
            let backend = offsim_coi::Coi::new().with_memory(memory.unwrap_or(u64::MAX));
            #[cfg(feature = "sim")]
            let backend = Backend::Right(backend);
            Ok(backend)
        }
        name => Err(BadChoice::Backend(name.to_owned())),
    }
}

type FaultListener = fn(u32, DeviceAddr, Access, HostAddr);

/// From now on, says so if the host ends by touching a simulated device's memory, and tells
/// `listener` the device, the address, the access and the instruction.
pub fn explain_faults(listener: FaultListener) {
    static LISTENER: OnceLock<FaultListener> = OnceLock::new();
    LISTENER.get_or_init(|| listener);
    #[cfg(feature = "sim")]
    handle_host_faults(|fault: HostFault| {
        if let Some((device, listener)) = fault.device.zip(LISTENER.get()) {
            listener(device, fault.device_address(), fault.access, fault.instruction);
            eprintln!("offsim: error: {fault}, outside any offload");
        }
    });
}

/// Serves a host for good if it has started this process as the sink called `name`, on any backend.
/// `kernels` is given the backend's number of the device.
///
/// # Safety
/// No other thread is using the environment, since this changes it.
pub unsafe fn serve_if_sink<K: Kernels>(name: &str, kernels: impl Fn(u32) -> K) {
    fn run<K: Kernels>(port: impl offsim_ports::SinkPort, kernels: impl Fn(u32) -> K) -> ! {
        let kernels = kernels(port.engine_index());
        serve(port, &kernels)
    }
    #[cfg(feature = "sim")]
    // SAFETY: the conditions are the caller's.
    if let Some(port) = unsafe { SimSink::connect(name) } {
        run(port, kernels)
    }
    #[cfg(feature = "coi")]
    // SAFETY: the conditions are the caller's.
    if let Some(port) = unsafe { offsim_coi::CoiSink::connect(name) } {
        run(port, kernels)
    }
}
