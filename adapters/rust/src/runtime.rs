//! A set of devices.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use offsim_backend::{Fault, OpenError, Port};
use offsim_check::Checker;
use offsim_profile::Profiler;
use offsim_runtime_host::intel::{Host, Options, read_settings};
use offsim_runtime_host::{Observers, Reservation};

use crate::traffic::Counters;
use crate::{Capabilities, Device, Error, ErrorKind, Finding, executable, raw, sink};

/// A set of devices. Each starts at its first use. It stops once the runtime, and every handle to
/// that device, its streams, its buffers and its residents, is dropped.
///
/// Runtimes share nothing, so tests that each make their own cannot disturb one another.
#[derive(Clone, Debug)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) host: Host<Port>,
    backend: &'static str,
    capabilities: Capabilities,
    checker: Option<Arc<Checker>>,
    /// The traffic of each device.
    pub(crate) counters: Box<[Arc<Counters>]>,
}

/// The settings of a [`Runtime`]. What is not set here comes from `OFFSIM_DEVICES` and
/// `OFFSIM_MEMORY`, or else is four devices with 16 GiB each. Intel's variables, such as
/// `OFFLOAD_REPORT`, are read when the runtime is made.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    backend: offsim_backend::Options,
    tables: Option<fn() -> raw::Tables>,
    reservation: Option<Arc<dyn Reservation>>,
    check: Option<bool>,
}

impl Builder {
    /// Chooses the backend by its name, whatever `OFFSIM_BACKEND` says: `sim`, `coi`, or one that
    /// another crate of this program has registered.
    pub fn backend(mut self, name: &str) -> Self {
        self.backend.backend = Some(name.to_owned());
        self
    }

    /// Sets the number of simulated devices. On COI, it is the most that are used.
    pub fn devices(mut self, count: u32) -> Self {
        self.backend.devices = Some(count);
        self
    }

    /// Sets each simulated device's memory, in bytes. On COI, it is the most that is used.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.backend.memory = Some(bytes);
        self
    }

    /// Sets the function that makes the tables of the [`raw`] level, on the host and on each device.
    pub fn tables(self, make: fn() -> raw::Tables) -> Self {
        Self { tables: Some(make), ..self }
    }

    /// Makes the runtime ask `hook` before each kernel, and before each [`raw`] offload.
    pub fn reservation(self, hook: impl Reservation + 'static) -> Self {
        Self { reservation: Some(Arc::new(hook)), ..self }
    }

    /// Turns the search for mapping bugs on or off, whatever `OFFSIM_CHECK` says. See
    /// [`Runtime::findings`]. If the backend [cannot check](Capabilities::checking), turning it on
    /// makes [`build`](Self::build) fail.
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
    pub fn fail_allocation(self, number: u64) -> Self {
        self.with_fault(Fault::FailAllocation, number)
    }

    /// Makes the launch with this number fail with [`ErrorKind::DeviceLost`], and so all later work
    /// on its device, whatever `OFFSIM_LOSE_DEVICE` says. They are counted as allocations are.
    pub fn lose_device(self, launch: u64) -> Self {
        self.with_fault(Fault::LoseDevice, launch)
    }

    /// Holds each queued offload back until it is waited for, and lets `seed` choose the order
    /// among streams, whatever `OFFSIM_REORDER` says. A missing wait then shows in every run.
    pub fn reorder(self, seed: u64) -> Self {
        self.with_fault(Fault::Reorder, seed)
    }

    /// Ends a kernel that runs for longer than `limit`, and its device, with
    /// [`ErrorKind::TimedOut`], whatever `OFFSIM_TIMEOUT` says.
    pub fn timeout(self, limit: Duration) -> Self {
        let (seconds, nanoseconds) = (limit.as_secs(), limit.subsec_nanos());
        self.with_fault(Fault::Timeout, format_args!("{seconds}s {nanoseconds}ns"))
    }

    fn with_fault(mut self, fault: Fault, value: impl fmt::Display) -> Self {
        self.backend.faults.push((fault, value.to_string()));
        self
    }

    /// Makes the runtime.
    pub fn build(&self) -> Result<Runtime, Error> {
        // A constructor that offloads would otherwise start a device from each device.
        sink::serve_if_starting();
        // In a shared library, running the executable again would not start a device.
        executable::offset_of(Self::build as *const ())?;
        let (tables, mut options) = (self.tables.unwrap_or(raw::Tables::new), Options::default());
        options.context = executable::offset_of(tables as *const ())?;
        options.reservation.clone_from(&self.reservation);

        let bad_setting = |cause: OpenError| Error::new(ErrorKind::Setting, cause);
        let backend = offsim_backend::selected(&self.backend).map_err(bad_setting)?;
        let port = offsim_backend::open(&self.backend).map_err(bad_setting)?;
        let capabilities = Capabilities::of(&port);
        if self.check == Some(true) && !capabilities.checking {
            let cause = format!("the backend `{backend}` cannot check for mapping bugs");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let checker =
            Checker::new(self.check).map_err(|cause| Error::new(ErrorKind::Setting, cause))?;
        options.observers = Observers::default().with(checker.clone()).with(Profiler::from_env());
        offsim_backend::explain_faults(offsim_check::host_faulted);
        let mut settings = read_settings(&port);
        settings.devices.retain(|&index| self.backend.devices.is_none_or(|count| index < count));
        let host = Host::new(port, settings, options, |_| sink::program());
        // SAFETY: the same function makes the sink's tables, so the names match. Each static was
        // added by an `unsafe` call, which promised that it is mutable and has one size on both
        // sides.
        unsafe { host.register_tables(tables().for_host()) };
        host.on_program_start()?;
        let counters = (0..host.device_count()).map(|_| Arc::default()).collect();
        Ok(Runtime { shared: Arc::new(Shared { host, backend, capabilities, checker, counters }) })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields
            .field("devices", &self.backend.devices)
            .field("memory", &self.backend.memory)
            .finish_non_exhaustive()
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

    /// The name of the backend that the devices belong to, such as `sim` or `coi`.
    pub fn backend(&self) -> &'static str {
        self.shared.backend
    }

    /// What the backend can do beyond running kernels.
    pub fn capabilities(&self) -> Capabilities {
        self.shared.capabilities
    }

    /// The number of devices.
    pub fn device_count(&self) -> u32 {
        self.shared.host.device_count()
    }

    /// The device with this number, counted from 0. It is started if it was not.
    pub fn device(&self, index: u32) -> Result<Device, Error> {
        let inner = Arc::clone(self.shared.host.device(index)?);
        let counters = Arc::clone(&self.shared.counters[index as usize]);
        let (capabilities, checker) = (self.shared.capabilities, self.shared.checker.clone());
        Ok(Device { inner, counters, capabilities, checker })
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
    ///     // SAFETY: none. This read is the bug that the check finds.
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

    /// A finding for each mapping that would leak if the program ended now. There are none unless
    /// the runtime [checks](Builder::check).
    pub fn leaks(&self) -> Vec<Finding> {
        self.shared.checker.as_deref().into_iter().flat_map(Checker::leaks).map(Finding).collect()
    }
}
