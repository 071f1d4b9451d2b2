//! Images: the device's code, and how its symbols pair with the host's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use offsim_domain::openmp::Kernel;
use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::{CoiError, CoiPort};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::{Device, Error};

/// The identity of a registered image. Later images have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageId(pub(crate) u64);

/// A shared library for the device, and the symbols that the host uses in it.
#[derive(Debug)]
pub struct Image {
    code: Result<&'static [u8], String>,
    symbols: Vec<Symbol>,
}

/// A symbol of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its name on the device.
    pub name: &'static [u8],
    /// What it is to the host.
    pub kind: SymbolKind,
}

/// What a symbol is to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A kernel, which the host knows by this address.
    Kernel(HostAddr),
    /// The device's copy of this global.
    Variable(Span<HostAddr>),
    /// A pointer to the device's version of this host function.
    FunctionPointer(HostAddr),
    /// A kernel with no arguments, to run once the image is loaded.
    Constructor,
    /// A kernel with no arguments, to run when the image is unregistered.
    Destructor,
}

impl Image {
    /// An image with this `code`, or with the reason why it has none that can be used. That is
    /// reported only if a device is used, since the program may never offload.
    ///
    /// # Safety
    /// The code is sound to load, and each symbol is what its kind says. The borrowed bytes need
    /// live only until the image is unregistered.
    pub unsafe fn new(code: Result<&'static [u8], String>, symbols: Vec<Symbol>) -> Self {
        Self { code, symbols }
    }

    pub(crate) fn kernel_name(&self, id: HostAddr) -> Option<String> {
        let symbol = self.symbols.iter().find(|symbol| symbol.kind == SymbolKind::Kernel(id))?;
        Some(String::from_utf8_lossy(symbol.name).into_owned())
    }
}

/// The images that one device has loaded.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    /// Every image up to this one is loaded, or unregistered.
    newest: AtomicU64,
    images: Mutex<Vec<Undo>>,
    kernels: RwLock<FxHashMap<HostAddr, DeviceAddr>>,
}

/// What to do when an image goes.
#[derive(Debug)]
struct Undo {
    id: ImageId,
    associations: Vec<HostAddr>,
    destructors: Vec<DeviceAddr>,
}

impl<P: CoiPort> Device<P> {
    /// The device's address of the kernel that the host knows as `id`.
    #[inline]
    pub fn kernel(&self, id: HostAddr) -> Result<DeviceAddr, Error> {
        self.check()?;
        self.loaded.kernels.read().get(&id).copied().ok_or(Error::UnknownKernel(id))
    }

    #[inline]
    pub(crate) fn has_loaded(&self, id: ImageId) -> bool {
        self.loaded.newest.load(Acquire) >= id.0
    }

    /// Loads those of `images` that are new to this device. None is newer than `newest`.
    #[cold]
    pub(crate) fn load_new(
        &self,
        images: &[(ImageId, Image)],
        newest: ImageId,
    ) -> Result<(), Error> {
        self.check()?;
        let mut loaded = self.loaded.images.lock();
        for (id, image) in images.iter().filter(|(id, _)| !self.has_loaded(*id)) {
            let mut undo = Undo { id: *id, associations: Vec::new(), destructors: Vec::new() };
            self.load(image, &mut undo).inspect_err(|_| self.end_associations(&undo))?;
            loaded.push(undo);
            self.loaded.newest.store(id.0, Release);
        }
        self.loaded.newest.store(newest.0, Release);
        Ok(())
    }

    fn load(&self, image: &Image, undo: &mut Undo) -> Result<(), Error> {
        let code = image.code.clone().map_err(CoiError::BadImage)?;
        let library = self.port.load_library(&self.process, code)?;
        let mut constructors = Vec::new();
        for symbol in &image.symbols {
            let address = self.port.find_symbol(&self.process, &library, symbol.name)?;
            match symbol.kind {
                SymbolKind::Kernel(id) => _ = self.loaded.kernels.write().insert(id, address),
                SymbolKind::Variable(host) => self.pair(host, address, undo)?,
                SymbolKind::FunctionPointer(host) => {
                    self.pair(
                        Span::new(host, ByteLen::new(1))?,
                        self.read_pointer(address)?,
                        undo,
                    )?;
                }
                SymbolKind::Constructor => constructors.push(address),
                SymbolKind::Destructor => undo.destructors.push(address),
            }
        }
        tracing::debug!(device = self.index, symbols = image.symbols.len(), "loaded an image");
        constructors.into_iter().try_for_each(|function| self.run_special(function))
    }

    /// Associates a global with its copy, unless an earlier image has the same weak symbol.
    fn pair(&self, host: Span<HostAddr>, device: DeviceAddr, undo: &mut Undo) -> Result<(), Error> {
        if self.locate(host.start())?.is_none() {
            self.associate(host, device)?;
            undo.associations.push(host.start());
        }
        Ok(())
    }

    fn read_pointer(&self, at: DeviceAddr) -> Result<DeviceAddr, Error> {
        let mut value = 0u64;
        let (host, device) = (Span::of_mut(&mut value), Span::new(at, ByteLen::POINTER)?);
        // SAFETY: `value` is ours, and no kernel of the image has run yet.
        unsafe { self.copy(Way::ToHost, &host.into(), &device.into()) }?;
        Ok(DeviceAddr::new(value))
    }

    /// Runs a constructor or a destructor.
    fn run_special(&self, function: DeviceAddr) -> Result<(), Error> {
        // SAFETY: `Image::new`'s caller vouches that it takes no arguments.
        unsafe { self.target(Kernel { function, thread_limit: 0 }, &[]) }
    }

    pub(crate) fn forget_image(&self, id: ImageId) {
        if self.check().is_err() {
            return;
        }
        for undo in self.loaded.images.lock().extract_if(.., |undo| undo.id == id) {
            if let Err(error) =
                undo.destructors.iter().rev().try_for_each(|&at| self.run_special(at))
            {
                tracing::warn!("a destructor failed on device {}: {error}", self.index);
            }
            self.end_associations(&undo);
        }
    }

    fn end_associations(&self, undo: &Undo) {
        for &host in &undo.associations {
            // It fails only if the user has ended the association already, or the device is gone.
            let _ = self.disassociate(host);
        }
    }
}
