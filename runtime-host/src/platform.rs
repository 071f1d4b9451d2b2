//! The devices of one backend, and the images that they load.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use offsim_domain::HostAddr;
use offsim_linux::sync::Mutex;
use offsim_ports::observer::ImageId;
use offsim_ports::{CoiError, CoiPort, SinkProgram, query};

use crate::device::{Device, Shared};
use crate::image::{Code, Image, Registration};
use crate::once::AdvisoryLock;
use crate::reorder::Scheduler;
use crate::{Error, Observers, Reservation};

/// The devices of one backend. Each device starts at its first use, and stops when the last
/// handle to it is dropped.
pub struct Platform<P: CoiPort> {
    port: Arc<P>,
    program: Box<dyn Fn(u32) -> SinkProgram + Send + Sync>,
    shared: Shared,
    devices: Box<[DeviceSlot<P>]>,
    /// Keeps threads from starting the same device side by side.
    starting: AdvisoryLock,
    /// The images in the order of their identities. The lock is held only to read or change the
    /// list, since a library's constructor takes it under the dynamic loader's lock.
    images: Mutex<Vec<Arc<Registration>>>,
    /// The identity of the newest image, which a device compares with the last that it loaded.
    newest_image: AtomicU64,
}

struct DeviceSlot<P: CoiPort> {
    backend_index: u32,
    device: OnceLock<Arc<Device<P>>>,
}

impl<P: CoiPort> Platform<P> {
    /// A platform with no device started. `program` is asked for the sink of each device that is
    /// about to start, and is given that device's number.
    pub fn new(port: P, program: impl Fn(u32) -> SinkProgram + Send + Sync + 'static) -> Self {
        let scheduler = query::reordering_seed(&port).map(Scheduler::new);
        Self {
            devices: slots(0..port.engine_count()),
            shared: Shared { scheduler, ..Shared::default() },
            port: Arc::new(port),
            program: Box::new(program),
            starting: AdvisoryLock::default(),
            images: Mutex::default(),
            newest_image: AtomicU64::new(0),
        }
    }

    /// Uses only these of the backend's devices, and numbers them from 0.
    #[must_use]
    pub fn with_devices(self, backend_indices: impl IntoIterator<Item = u32>) -> Self {
        Self { devices: slots(backend_indices), ..self }
    }

    /// Has `observers` told what the devices do.
    #[must_use]
    pub fn with_observers(mut self, observers: Observers) -> Self {
        self.shared.observers = observers;
        self
    }

    pub(crate) fn with_reservation(mut self, reservation: Option<Arc<dyn Reservation>>) -> Self {
        self.shared.reservation = reservation;
        self
    }

    /// Whether an observer is watching the devices now.
    #[inline]
    pub fn is_observed(&self) -> bool {
        !self.shared.observers.interest().is_empty()
    }

    /// What orders asynchronous work, if the backend asks for that to be reordered.
    pub(crate) fn scheduler(&self) -> Option<&Arc<Scheduler>> {
        self.shared.scheduler.as_ref()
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
        let device = match self.devices[index as usize].device.get() {
            Some(device) => device,
            None => self.start(index)?,
        };
        if !device.has_loaded(ImageId(self.newest_image.load(Acquire))) {
            self.load_images(device)?;
        }
        Ok(device)
    }

    #[cold]
    fn start(&self, index: u32) -> Result<&Arc<Device<P>>, Error> {
        let (_alone, slot) = (self.starting.lock(), &self.devices[index as usize]);
        if let Some(device) = slot.device.get() {
            return Ok(device);
        }
        let (port, program) = (Arc::clone(&self.port), (self.program)(index));
        let mut device =
            Device::start(port, (index, slot.backend_index), program, self.shared.clone())?;
        // If another thread has been quicker, this device is dropped, and so stopped, unused.
        Ok(slot.device.get_or_init(|| {
            device.announce_start();
            Arc::new(device)
        }))
    }

    #[cold]
    fn load_images(&self, device: &Device<P>) -> Result<(), Error> {
        device.process().check()?;
        let (images, newest) = {
            let images = self.images.lock();
            (images.clone(), ImageId(self.newest_image.load(Acquire)))
        };
        device.load_new(&images, newest)
    }

    /// The devices that have started.
    pub fn started(&self) -> impl Iterator<Item = &Arc<Device<P>>> {
        self.devices.iter().filter_map(|slot| slot.device.get())
    }

    /// Adds an image, which each device loads before its next operation.
    pub fn register(&self, image: Image) -> ImageId {
        let mut images = self.images.lock();
        let id = ImageId(self.newest_image.load(Acquire) + 1);
        images.push(Arc::new(Registration { id, image, is_withdrawn: AtomicBool::new(false) }));
        self.newest_image.store(id.0, Release);
        id
    }

    /// Removes an image. Afterwards the runtime touches none of the host memory that it names.
    pub fn unregister(&self, id: ImageId, code: Code) {
        for registration in self.images.lock().extract_if(.., |it| it.id == id) {
            registration.is_withdrawn.store(true, Release);
        }
        self.started().for_each(|device| device.withdraw_image(id, code));
    }

    /// The name of the kernel, the function or the global that the host has at `address`.
    pub fn symbol_name(&self, address: HostAddr) -> Option<String> {
        let images = self.images.lock();
        let symbol = images.iter().find_map(|it| it.image.symbol_at(address))?;
        Some(String::from_utf8_lossy(&symbol.name).into_owned())
    }

    /// Shows `inspect` the image that has the kernel which the host knows as `id`.
    pub fn with_image_of<T>(&self, id: HostAddr, inspect: impl FnOnce(&Image) -> T) -> Option<T> {
        let found = self.images.lock().iter().find(|it| it.image.symbol_at(id).is_some()).cloned();
        found.map(|registration| inspect(&registration.image))
    }

    /// Stops every device, even while other threads are using them.
    pub fn stop(&self) {
        self.started().for_each(|device| device.stop());
    }
}

fn slots<P: CoiPort>(backend_indices: impl IntoIterator<Item = u32>) -> Box<[DeviceSlot<P>]> {
    let slot = |backend_index| DeviceSlot { backend_index, device: OnceLock::new() };
    backend_indices.into_iter().map(slot).collect()
}

impl<P: CoiPort> fmt::Debug for Platform<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let started: Vec<_> = self.started().collect();
        f.debug_struct("Platform").field("started", &started).finish_non_exhaustive()
    }
}
