//! The devices of one backend, and the images that they load.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use offsim_domain::HostAddr;
use offsim_ports::{CoiError, CoiPort, SinkProgram};
use parking_lot::{Mutex, RwLock};

use crate::check::Checker;
use crate::device::Hooks;
use crate::observer::Both;
use crate::profile::Profiler;
use crate::{Code, Device, Edge, Error, Image, ImageId, Observer, Reservation, Step};

/// The devices of one backend. Each stops when the last handle to it is dropped.
pub struct Engine<P: CoiPort> {
    port: Arc<P>,
    program: Box<dyn Fn(u32) -> SinkProgram + Send + Sync>,
    /// The backend's number of each device.
    engines: Vec<u32>,
    hooks: Hooks,
    devices: Box<[OnceLock<Arc<Device<P>>>]>,
    starting: Mutex<()>,
    /// In the order of their identities.
    images: RwLock<Vec<(ImageId, Image)>>,
    /// The identity of the newest image, which a device compares with the last that it loaded.
    newest_image: AtomicU64,
}

impl<P: CoiPort> Engine<P> {
    /// An engine with no device started. `program` is given the number of each one that starts.
    pub fn new(port: P, program: impl Fn(u32) -> SinkProgram + Send + Sync + 'static) -> Self {
        Self {
            devices: (0..port.engine_count()).map(|_| OnceLock::new()).collect(),
            engines: (0..port.engine_count()).collect(),
            hooks: Hooks::default(),
            port: Arc::new(port),
            program: Box::new(program),
            starting: Mutex::new(()),
            images: RwLock::default(),
            newest_image: AtomicU64::new(0),
        }
    }

    /// Uses only these of the backend's devices, and numbers them from 0.
    #[must_use]
    pub fn with_engines(self, engines: Vec<u32>) -> Self {
        Self { devices: engines.iter().map(|_| OnceLock::new()).collect(), engines, ..self }
    }

    /// Tells `observer`, after any earlier ones, what the devices that start from now on do.
    #[must_use]
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.hooks.observer = Some(match self.hooks.observer.take() {
            Some(earlier) => Arc::new(Both([earlier, observer])),
            None => observer,
        });
        self
    }

    /// Has the devices that start from now on checked, if there is a checker.
    #[must_use]
    pub fn with_checker(mut self, checker: Option<Arc<Checker>>) -> Self {
        let Some(checker) = checker else { return self };
        (self.hooks.is_checked, self.hooks.wants_operations) = (true, true);
        self.with_observer(checker)
    }

    /// Has the devices that start from now on profiled, if `offsim profile` runs this program.
    #[must_use]
    pub fn with_profiler_from_env(mut self) -> Self {
        let Some(profiler) = Profiler::from_env() else { return self };
        self.hooks.wants_operations = true;
        self.with_observer(profiler)
    }

    /// As [`Device::wants_operations`], for the devices that start from now on.
    #[inline]
    pub(crate) fn wants_operations(&self) -> bool {
        self.hooks.wants_operations
    }

    pub(crate) fn with_reservation(mut self, reservation: Option<Arc<dyn Reservation>>) -> Self {
        self.hooks.reservation = reservation;
        self
    }

    /// The number of devices.
    #[inline]
    pub fn device_count(&self) -> u32 {
        self.devices.len() as u32
    }

    /// The device with this number, started and with every registered image loaded.
    #[inline]
    pub fn device(&self, index: i64) -> Result<&Arc<Device<P>>, Error> {
        let count = self.device_count();
        let Some(index) = u32::try_from(index).ok().filter(|&index| index < count) else {
            return Err(CoiError::NoSuchEngine { index, count }.into());
        };
        let device = match self.devices[index as usize].get() {
            Some(device) => device,
            None => self.start(index)?,
        };
        if !device.has_loaded(ImageId(self.newest_image.load(Acquire))) {
            device.load_new(&self.images.read(), ImageId(self.newest_image.load(Acquire)))?;
        }
        Ok(device)
    }

    #[cold]
    fn start(&self, index: u32) -> Result<&Arc<Device<P>>, Error> {
        let (_alone, place) = (self.starting.lock(), &self.devices[index as usize]);
        if let Some(device) = place.get() {
            return Ok(device);
        }
        let (port, engine) = (Arc::clone(&self.port), self.engines[index as usize]);
        let mut program = (self.program)(index);
        program.is_inspected = self.hooks.is_checked;
        let device = Device::start(port, index, engine, &program, self.hooks.clone())?;
        device.tell(Edge::End, &Step::Start);
        if let Some(inspector) =
            device.hooks.is_checked.then(|| self.port.inspector(&device.process)).flatten()
        {
            device.tell(Edge::End, &Step::Inspect(&inspector));
        }
        Ok(place.get_or_init(|| Arc::new(device)))
    }

    /// The devices that have started.
    pub fn started(&self) -> impl Iterator<Item = &Arc<Device<P>>> {
        self.devices.iter().filter_map(OnceLock::get)
    }

    /// Adds an image, which each device loads before its next operation.
    pub fn register(&self, image: Image) -> ImageId {
        let mut images = self.images.write();
        let id = ImageId(self.newest_image.load(Acquire) + 1);
        images.push((id, image));
        self.newest_image.store(id.0, Release);
        id
    }

    /// Removes an image. The engine no longer reads its bytes afterwards.
    pub fn unregister(&self, id: ImageId, code: Code) {
        let mut images = self.images.write();
        images.retain(|(registered, _)| *registered != id);
        self.started().for_each(|device| device.forget_image(id, code));
    }

    /// The name of the kernel, the function or the global that the host has at `address`.
    pub fn symbol_name(&self, address: HostAddr) -> Option<String> {
        self.images.read().iter().find_map(|(_, image)| image.symbol_name(address))
    }

    /// Shows `inspect` the image that has the kernel that the host knows as `id`.
    pub fn with_image_of<T>(&self, id: HostAddr, inspect: impl FnOnce(&Image) -> T) -> Option<T> {
        let images = self.images.read();
        images.iter().find(|(_, image)| image.symbol_name(id).is_some()).map(|it| inspect(&it.1))
    }

    /// Stops every device, even while other threads are using them.
    pub fn stop(&self) {
        for device in self.started() {
            device.announce_stop();
            device.port.stop_process(&device.process);
        }
    }
}

impl<P: CoiPort> fmt::Debug for Engine<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("devices", &self.devices).finish_non_exhaustive()
    }
}
