//! A set of devices.

use std::sync::Arc;

use crate::backend::{self, Engine};
use crate::traffic::Counters;
use crate::{Device, Error, executable};

/// A set of devices. Each starts at its first use, and stops once the runtime and all that came from
/// that device are dropped.
///
/// Runtimes share nothing, so tests that each make their own cannot disturb one another.
#[derive(Clone, Debug)]
pub struct Runtime(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    engine: Engine,
    /// By device.
    counters: Box<[Arc<Counters>]>,
}

/// The settings of a [`Runtime`]. What is not set here comes from `OFFSIM_DEVICES` and
/// `OFFSIM_MEMORY`, or else is four devices with 16 GiB each.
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
        let engine = backend::engine(self)?;
        let counters = (0..engine.device_count()).map(|_| Arc::default()).collect();
        Ok(Runtime(Arc::new(Shared { engine, counters })))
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
        let inner =
            self.0.engine.device(index.into()).map_err(|error| Error::from_engine(&error))?;
        Ok(Device {
            inner: Arc::clone(inner),
            counters: Arc::clone(&self.0.counters[index as usize]),
        })
    }
}
