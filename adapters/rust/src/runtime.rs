//! A set of devices.

use std::sync::Arc;

use offsim_domain::intel::{Init, Settings};
use offsim_ports::CoiPort;
use offsim_runtime_host::{Reporter, console};
use tracing::level_filters::LevelFilter;

use crate::backend::{self, Backend, Engine};
use crate::traffic::Counters;
use crate::{Device, Error, executable};

/// A set of devices. Each starts at its first use, and stops once the runtime and all that came
/// from that device are dropped.
///
/// Runtimes share nothing, so tests that each make their own cannot disturb one another.
#[derive(Clone, Debug)]
pub struct Runtime(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    engine: Engine,
    /// By device.
    counters: Box<[Arc<Counters>]>,
    init: Init,
    default_device: u32,
}

/// The settings of a [`Runtime`]. What is not set here comes from `OFFSIM_DEVICES` and
/// `OFFSIM_MEMORY`, or else is four devices with 16 GiB each. Intel's variables, such as
/// `OFFLOAD_REPORT`, are read when the runtime is made.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) devices: Option<u32>,
    pub(crate) memory: Option<u64>,
}

impl Builder {
    /// Sets the number of devices.
    pub fn devices(self, count: u32) -> Self {
        Self { devices: Some(count), ..self }
    }

    /// Sets each device's memory, in bytes.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Makes the runtime.
    pub fn build(&self) -> Result<Runtime, Error> {
        // In a shared library, running the executable again would not start a device.
        executable::place_of(Self::build as *const ())?;
        let backend = backend::open(self)?;
        let (settings, complaints) =
            Settings::read(&std::env::vars_os().collect(), backend.engine_count());
        if !complaints.is_empty() {
            tracing::dispatcher::with_default(&console::diagnostics(LevelFilter::WARN), || {
                for complaint in &complaints {
                    tracing::warn!("{complaint}");
                }
            });
        }
        let (init, default_device) = (settings.init, settings.default_device);
        let engine = engine(backend, settings);
        let counters = (0..engine.device_count()).map(|_| Arc::default()).collect();
        let runtime = Runtime(Arc::new(Shared { engine, counters, init, default_device }));
        if init == Init::OnStart {
            runtime.start_all()?;
        }
        Ok(runtime)
    }
}

fn engine(backend: Backend, settings: Settings) -> Engine {
    let Settings { verbosity, devices, stack_size, shows_output, forwarding, .. } = settings;
    let program = move |index| {
        let mut program = backend::sink_program();
        program.environment = Some(forwarding.for_device(index));
        (program.stack_size, program.shows_output) = (stack_size, shows_output);
        program
    };
    let engine = Engine::new(backend, program).with_engines(devices);
    match Reporter::new(verbosity) {
        Some(reporter) => engine.with_observer(reporter),
        None => engine,
    }
}

impl Runtime {
    /// A runtime with the default settings of [`Builder`].
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Settings to make a runtime from.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The number of devices.
    pub fn device_count(&self) -> u32 {
        self.0.engine.device_count()
    }

    /// The device with this number, counted from 0. It is started if it was not.
    pub fn device(&self, index: u32) -> Result<Device, Error> {
        let device = self.start(index)?;
        if self.0.init == Init::OnOffloadAll {
            self.start_all()?;
        }
        Ok(device)
    }

    /// The device that `OMP_DEFAULT_DEVICE` names, or else the first.
    pub fn default_device(&self) -> Result<Device, Error> {
        self.device(self.0.default_device)
    }

    fn start_all(&self) -> Result<(), Error> {
        (0..self.device_count()).try_for_each(|index| self.start(index).map(drop))
    }

    fn start(&self, index: u32) -> Result<Device, Error> {
        let inner =
            self.0.engine.device(index.into()).map_err(|error| Error::from_engine(&error))?;
        Ok(Device {
            inner: Arc::clone(inner),
            counters: Arc::clone(&self.0.counters[index as usize]),
        })
    }
}
