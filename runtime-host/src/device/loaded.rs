//! The record of the images that one device has loaded.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::sync::{Mutex, RwLock};
use offsim_ports::CoiPort;
use offsim_ports::observer::ImageId;
use rustc_hash::FxHashMap;

use crate::once::AdvisoryLock;

pub(super) struct LoadedImages<P: CoiPort> {
    /// Every image up to this one is loaded, or needs no loading.
    newest: AtomicU64,
    /// Keeps threads from loading the same image side by side.
    pub(super) loading: AdvisoryLock,
    /// Nothing that may need the dynamic loader is done under this lock.
    pub(super) instances: Mutex<Vec<Instance<P>>>,
    /// The kernels of all instances, by the addresses that the host knows them by.
    pub(super) kernels: RwLock<FxHashMap<HostAddr, LoadedKernel>>,
    /// The code of the instances that are the host's own files.
    pub(super) files: RwLock<Vec<LoadedFile>>,
}

/// The code of one of the host's files, and where the device has it.
#[derive(Clone, Copy)]
pub(super) struct LoadedFile {
    pub(super) image: ImageId,
    pub(super) host: Span<HostAddr>,
    pub(super) device: DeviceAddr,
}

impl LoadedFile {
    /// The device's counterpart of an address in the file.
    #[inline]
    pub(super) fn translate(self, host: HostAddr) -> DeviceAddr {
        self.device.wrapping_offset(host.offset_from(self.host.start()))
    }
}

/// An image on one device.
pub(super) struct Instance<P: CoiPort> {
    pub(super) id: ImageId,
    /// A file of the host's has none, and the device keeps it open.
    pub(super) library: Option<P::Library>,
    /// The kernels that this image has added to [`LoadedImages::kernels`].
    pub(super) kernels: Vec<HostAddr>,
    /// The host's globals that this image has associated with the device's.
    pub(super) associations: Vec<HostAddr>,
    pub(super) destructors: Vec<DeviceAddr>,
    pub(super) is_registered: bool,
}

pub(super) struct LoadedKernel {
    pub(super) address: DeviceAddr,
    pub(super) symbol: Arc<str>,
}

impl<P: CoiPort> LoadedImages<P> {
    pub(super) fn new() -> Self {
        Self {
            newest: AtomicU64::new(0),
            loading: AdvisoryLock::default(),
            instances: Mutex::default(),
            kernels: RwLock::default(),
            files: RwLock::default(),
        }
    }

    /// Whether every image up to `id` is loaded, or needs no loading.
    #[inline]
    pub(super) fn is_up_to(&self, id: ImageId) -> bool {
        self.newest.load(Acquire) >= id.0
    }

    /// Notes that every image up to `id` is dealt with, and says whether that is news.
    pub(super) fn advance_to(&self, id: ImageId) -> bool {
        self.newest.fetch_max(id.0, AcqRel) < id.0
    }
}

impl<P: CoiPort> Instance<P> {
    pub(super) fn new(id: ImageId, library: Option<P::Library>) -> Self {
        let (kernels, associations, destructors) = Default::default();
        Self { id, library, kernels, associations, destructors, is_registered: true }
    }
}
