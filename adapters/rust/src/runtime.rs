//! A set of devices.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use offsim_check::Checker;
use offsim_liboffload_shared::backend::{self, Backend, Faults};
use offsim_profile::Profiler;
use offsim_runtime_host::intel::{Host, Options, read_settings};
use offsim_runtime_host::{Observers, Reservation};

use crate::traffic::Counters;
use crate::{Device, Error, ErrorKind, Finding, executable, raw, sink};

/// A set of devices. Each starts at its first use, and stops once the runtime and all that came
/// from that device are dropped.
///
/// Runtimes share nothing, so tests that each make their own cannot disturb one another.
#[derive(Clone, Debug)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) host: Host<Backend>,
    checker: Option<Arc<Checker>>,
    /// By device.
    pub(crate) counters: Box<[Arc<Counters>]>,
}

/// The settings of a [`Runtime`]. What is not set here comes from `OFFSIM_DEVICES` and
/// `OFFSIM_MEMORY`, or else is four devices with 16 GiB each. Intel's variables, such as
/// `OFFLOAD_REPORT`, are read when the runtime is made.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    devices: Option<u32>,
    memory: Option<u64>,
    tables: Option<fn() -> raw::Tables>,
    reservation: Option<Arc<dyn Reservation>>,
    check: Option<bool>,
    faults: Faults,
}

impl Builder {
    /// Sets the number of simulated devices. On COI, it is the most that are used.
    pub fn devices(self, count: u32) -> Self {
        Self { devices: Some(count), ..self }
    }

    /// Sets each simulated device's memory, in bytes. On COI, it is the most that is used.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Sets the function that makes the tables of the [`raw`] level, on the host and on each device.
    pub fn tables(self, make: fn() -> raw::Tables) -> Self {
        Self { tables: Some(make), ..self }
    }

    /// Has `hook` asked before each kernel, and before each [`raw`] offload.
    pub fn reservation(self, hook: impl Reservation + 'static) -> Self {
        Self { reservation: Some(Arc::new(hook)), ..self }
    }

    /// Turns the search for mapping bugs on or off, whatever `OFFSIM_CHECK` says. See
    /// [`Runtime::findings`].
    pub fn check(self, is_on: bool) -> Self {
        Self { check: Some(is_on), ..self }
    }

    /// Makes the allocation with this number fail with [`ErrorKind::OutOfMemory`], whatever
    /// `OFFSIM_FAIL_ALLOCATION` says. They are counted from 1, over all of the runtime's devices.
    ///
    /// ```
    /// use offsim::{ErrorKind, Runtime};
    ///
    /// let device = Runtime::builder().fail_allocation(2).build()?.device(0)?;
    /// let kinds = [(); 3].map(|()| device.resident(&[1.0; 100]).err().map(|it| it.kind()));
    /// assert_eq!(kinds, [None, Some(ErrorKind::OutOfMemory), None]);
    /// # Ok::<(), offsim::Error>(())
    /// ```
    pub fn fail_allocation(mut self, number: u64) -> Self {
        self.faults.failed_allocation = Some(number);
        self
    }

    /// Makes the launch with this number fail with [`ErrorKind::DeviceLost`], and so all later work
    /// on its device, whatever `OFFSIM_LOSE_DEVICE` says. They are counted as allocations are.
    pub fn lose_device(mut self, launch: u64) -> Self {
        self.faults.lost_launch = Some(launch);
        self
    }

    /// Holds each queued offload back until it is waited for, and lets `seed` choose the order
    /// among streams, whatever `OFFSIM_REORDER` says. A missing wait then shows in every run.
    pub fn reorder(mut self, seed: u64) -> Self {
        self.faults.seed = Some(seed);
        self
    }

    /// Ends a kernel that runs for longer than `limit`, and its device, with
    /// [`ErrorKind::TimedOut`], whatever `OFFSIM_TIMEOUT` says.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.faults.timeout = Some(limit);
        self
    }

    /// Makes the runtime.
    pub fn build(&self) -> Result<Runtime, Error> {
        // In a shared library, running the executable again would not start a device.
        executable::place_of(Self::build as *const ())?;
        let (tables, mut options) = (self.tables.unwrap_or(raw::Tables::new), Options::default());
        options.context = executable::place_of(tables as *const ())?;
        options.reservation.clone_from(&self.reservation);
        let checker =
            Checker::new(self.check).map_err(|cause| Error::new(ErrorKind::Setting, cause))?;
        options.observers = Observers::default().with(checker.clone()).with(Profiler::from_env());

        let backend = backend::open_with(self.devices, self.memory, self.faults)
            .map_err(|cause| Error::new(ErrorKind::Setting, cause))?;
        backend::explain_faults(offsim_check::host_faulted);
        let mut settings = read_settings(&backend);
        settings.devices.retain(|&engine| self.devices.is_none_or(|count| engine < count));
        let host = Host::new(backend, settings, options, |_| sink::program());
        // SAFETY: the same function makes the sink's, and whoever added a static vouches for it.
        unsafe { host.register_tables(tables().for_host()) };
        host.on_program_start()?;
        let counters = (0..host.device_count()).map(|_| Arc::default()).collect();
        Ok(Runtime { shared: Arc::new(Shared { host, checker, counters }) })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields.field("devices", &self.devices).field("memory", &self.memory).finish_non_exhaustive()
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
        self.shared.host.device_count()
    }

    /// The device with this number, counted from 0. It is started if it was not.
    pub fn device(&self, index: u32) -> Result<Device, Error> {
        let inner = Arc::clone(self.shared.host.device(index)?);
        Ok(Device { inner, counters: Arc::clone(&self.shared.counters[index as usize]) })
    }

    /// The device that `OMP_DEFAULT_DEVICE` names, or else the first.
    pub fn default_device(&self) -> Result<Device, Error> {
        self.device(self.shared.host.default_device())
    }

    /// The mapping bugs that have shown so far, in order. There are none unless the runtime
    /// [checks](Builder::check).
    ///
    /// ```
    /// use offsim::{FindingKind, Runtime, input};
    ///
    /// let runtime = Runtime::builder().check(true).build()?;
    /// runtime.device(0)?.offload((input(&[1u8; 64]),), |bytes| {
    ///     // SAFETY: it is not.
    ///     unsafe { bytes.as_ptr().wrapping_add(5000).read_volatile() }
    /// })?;
    /// assert_eq!(runtime.findings()[0].kind(), FindingKind::OutOfBounds);
    /// # Ok::<(), offsim::Error>(())
    /// ```
    pub fn findings(&self) -> Vec<Finding> {
        self.shared
            .checker
            .as_deref()
            .into_iter()
            .flat_map(Checker::findings)
            .map(Finding)
            .collect()
    }

    /// As [`findings`](Self::findings), for what would leak if the program ended now.
    pub fn leaks(&self) -> Vec<Finding> {
        self.shared.checker.as_deref().into_iter().flat_map(Checker::leaks).map(Finding).collect()
    }

    /// The lower level, which takes a compiler's variable descriptors.
    pub fn raw(&self) -> raw::Host<'_> {
        raw::Host(self)
    }
}
