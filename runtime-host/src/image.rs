//! Images: the device's code, and how its symbols pair with the host's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use offsim_domain::openmp::Kernel;
use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::{CoiError, CoiPort};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::{Device, Edge, Error, Step};

/// The identity of a registered image. Later images have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageId(pub(crate) u64);

impl ImageId {
    /// The identity as a number, from 1.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// A shared library for the device, and the symbols that the host uses in it.
#[derive(Debug)]
pub struct Image {
    code: Result<&'static [u8], String>,
    symbols: Vec<Symbol>,
    twins: Vec<Symbol>,
    dispensable: Option<(String, Complaint)>,
}

type Complaint = fn(&str, &Error);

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
    /// The same, for a pointer through which kernels reach the host's own variable. It starts
    /// with the host's value.
    Reference(Span<HostAddr>),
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
        Self { code, symbols, twins: Vec::new(), dispensable: None }
    }

    /// Adds symbols of the libraries that the image needs, such as the standard streams. A unified
    /// device has the host's own libraries, and ignores them.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[must_use]
    pub unsafe fn with_twins(self, twins: Vec<Symbol>) -> Self {
        Self { twins, ..self }
    }

    /// Lets a device that cannot load it go on without it, after telling `complain` its `name` and
    /// the reason.
    #[must_use]
    pub fn dispensable(self, name: String, complain: fn(&str, &Error)) -> Self {
        Self { dispensable: Some((name, complain)), ..self }
    }

    /// The shared library, if it can be used.
    pub fn code(&self) -> Option<&[u8]> {
        self.code.as_deref().ok()
    }

    /// The image's own symbols.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    pub(crate) fn symbol_name(&self, address: HostAddr) -> Option<String> {
        let symbol = self.symbols.iter().chain(&self.twins).find(|symbol| match symbol.kind {
            SymbolKind::Kernel(host) | SymbolKind::FunctionPointer(host) => host == address,
            SymbolKind::Variable(host) | SymbolKind::Reference(host) => host.start() == address,
            SymbolKind::Constructor | SymbolKind::Destructor => false,
        })?;
        Some(String::from_utf8_lossy(symbol.name).into_owned())
    }
}

/// What becomes of an image's code on the devices when the image is unregistered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// It is unloaded, and its globals are no longer mapped. None of its kernels may be running.
    Unload,
    /// It stays, with its globals, for other threads that may still run it. It goes only if a new
    /// image is loaded, which may have the same addresses on the host.
    Keep,
}

/// The images that one device has loaded.
pub(crate) struct Loaded<P: CoiPort> {
    /// Every image up to this one is loaded, or unregistered.
    newest: AtomicU64,
    images: Mutex<Vec<Instance<P>>>,
    kernels: RwLock<FxHashMap<HostAddr, DeviceAddr>>,
}

/// An image on one device.
struct Instance<P: CoiPort> {
    id: ImageId,
    library: P::Library,
    kernels: Vec<HostAddr>,
    associations: Vec<HostAddr>,
    destructors: Vec<DeviceAddr>,
    is_registered: bool,
}

impl<P: CoiPort> Loaded<P> {
    pub(crate) fn new() -> Self {
        Self { newest: AtomicU64::new(0), images: Mutex::default(), kernels: RwLock::default() }
    }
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
            loaded.extract_if(.., |old| !old.is_registered).try_for_each(|old| self.unload(old))?;
            match (self.load(*id, image), &image.dispensable) {
                (
                    Err(error @ Error::Port { cause: CoiError::BadImage(_), .. }),
                    Some((name, complain)),
                ) => complain(name, &error),
                (instance, _) => loaded.push(instance?),
            }
            self.loaded.newest.store(id.0, Release);
        }
        self.loaded.newest.store(newest.0, Release);
        Ok(())
    }

    fn load(&self, id: ImageId, image: &Image) -> Result<Instance<P>, Error> {
        let code = image.code.clone().map_err(CoiError::BadImage)?;
        let load = || self.port.load_library(&self.process, code);
        let library = self.take_step(&Step::Load { image: id, code }, load)?;
        let (kernels, associations, destructors) = Default::default();
        let mut instance =
            Instance { id, library, kernels, associations, destructors, is_registered: true };
        let twins =
            if image.twins.is_empty() || self.is_unified() { &[][..] } else { &image.twins };
        let linked = self.link(twins, &mut instance).and_then(|()| {
            // The twins outlive the image, and later images count on them.
            instance.associations.clear();
            self.link(&image.symbols, &mut instance)?;
            self.announce_globals(id, &image.symbols)
        });
        if let Err(error) = linked {
            // The first failure is the one to report.
            let _ = self.unload(instance);
            return Err(error);
        }
        tracing::debug!(device = self.index, symbols = image.symbols.len(), "loaded an image");
        Ok(instance)
    }

    fn announce_globals(&self, image: ImageId, symbols: &[Symbol]) -> Result<(), Error> {
        for &Symbol { name, kind } in symbols.iter().filter(|_| self.is_checked()) {
            if let SymbolKind::Variable(host) = kind
                && let Some(address) = self.locate(host.start())?
            {
                self.tell(Edge::End, &Step::Global { image, name, host, address });
            }
        }
        Ok(())
    }

    fn link(&self, symbols: &[Symbol], instance: &mut Instance<P>) -> Result<(), Error> {
        let mut constructors = Vec::new();
        for symbol in symbols {
            let address = self.port.find_symbol(&self.process, &instance.library, symbol.name)?;
            match symbol.kind {
                // Several images may have one weak kernel. The first serves them all.
                SymbolKind::Kernel(id) => {
                    self.loaded.kernels.write().entry(id).or_insert_with(|| {
                        instance.kernels.push(id);
                        address
                    });
                }
                SymbolKind::Variable(host) => self.pair(host, address, instance)?,
                SymbolKind::Reference(host) => {
                    self.pair(host, address, instance)?;
                    let device = Span::new(address, host.len())?;
                    // SAFETY: the host's variable is readable, and no kernel of the image has run.
                    unsafe { self.copy(Way::ToDevice, &host.into(), &device.into()) }?;
                }
                SymbolKind::FunctionPointer(host) => {
                    self.pair(
                        Span::new(host, ByteLen::new(1))?,
                        self.read_pointer(address)?,
                        instance,
                    )?;
                }
                SymbolKind::Constructor => constructors.push(address),
                SymbolKind::Destructor => instance.destructors.push(address),
            }
        }
        constructors.into_iter().try_for_each(|function| self.run_special(function))
    }

    /// Associates a global with its copy, unless an earlier image has the same weak symbol.
    fn pair(
        &self,
        host: Span<HostAddr>,
        device: DeviceAddr,
        instance: &mut Instance<P>,
    ) -> Result<(), Error> {
        if self.locate(host.start())?.is_none() {
            self.associate(host, device)?;
            instance.associations.push(host.start());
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

    pub(crate) fn forget_image(&self, id: ImageId, code: Code) {
        if self.check().is_err() {
            return;
        }
        let mut loaded = self.loaded.images.lock();
        let Some(position) = loaded.iter().position(|instance| instance.id == id) else { return };
        loaded[position].is_registered = false;
        let mut outcome =
            loaded[position].destructors.iter().rev().try_for_each(|&at| self.run_special(at));
        if code == Code::Unload {
            outcome = outcome.and(self.unload(loaded.remove(position)));
        }
        if let Err(error) = outcome {
            tracing::warn!("cannot unload an image from device {}: {error}", self.index);
        }
    }

    fn unload(&self, instance: Instance<P>) -> Result<(), Error> {
        self.tell(Edge::Begin, &Step::Unload { image: instance.id });
        for host in instance.associations {
            // It fails only if the user has ended the association already, or the device is gone.
            let _ = self.disassociate(host);
        }
        for id in &instance.kernels {
            self.loaded.kernels.write().remove(id);
        }
        Ok(self.port.unload_library(&self.process, instance.library)?)
    }
}
