//! Loading images on a device, and unloading them.
//!
//! Loading has two parts. *Opening* loads the library and finds its symbols. On a unified device
//! that needs the dynamic loader's lock, so it is done under no lock of ours. *Linking* pairs the
//! symbols with the host's and runs constructors. It happens once, under a lock, and needs no loader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use offsim_domain::openmp::{self, Kernel, MapItem};
use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::observer::{Edge, ImageId, Interest, Step};
use offsim_ports::{CoiError, CoiPort};

use super::Device;
use super::loaded::{Instance, LoadedFile, LoadedKernel};
use crate::Error;
use crate::executor::Process;
use crate::image::{Code, Image, Registration, Symbol, SymbolKind};

/// Symbols, each with its address on the device.
type Found<'a> = Vec<(&'a Symbol, DeviceAddr)>;

impl<P: CoiPort> Device<P> {
    /// The device's address of the kernel that the host knows as `id`.
    #[inline]
    pub fn kernel(&self, id: HostAddr) -> Result<DeviceAddr, Error> {
        self.process().check()?;
        let address = self.images.kernels.read().get(&id).map(|kernel| kernel.address);
        let in_file = || {
            let files = self.images.files.read();
            let file = files.iter().find(|it| (it.host.start()..it.host.end()).contains(&id))?;
            Some(file.translate(id))
        };
        address.or_else(in_file).ok_or(Error::UnknownKernel(id))
    }

    /// The symbol of the kernel that the host knows as `id`.
    pub fn kernel_symbol(&self, id: HostAddr) -> Option<Arc<str>> {
        self.process().check().ok()?;
        self.images.kernels.read().get(&id).map(|kernel| Arc::clone(&kernel.symbol))
    }

    /// Whether one of the images' globals starts at `host`.
    pub(crate) fn is_global(&self, host: HostAddr) -> bool {
        self.images.instances.lock().iter().any(|instance| instance.associations.contains(&host))
    }

    #[inline]
    pub(crate) fn has_loaded(&self, id: ImageId) -> bool {
        self.images.is_up_to(id)
    }

    /// Loads those of `images` that are new to this device. None of them is newer than `newest`.
    #[cold]
    pub(crate) fn load_new(
        &self,
        images: &[Arc<Registration>],
        newest: ImageId,
    ) -> Result<(), Error> {
        let _alone = self.images.loading.lock();
        for registration in images.iter().filter(|it| !self.has_loaded(it.id)) {
            self.unload_where(|instance| !instance.is_registered)?;
            match (self.load(registration), &registration.image.optional) {
                (
                    Err(error @ Error::Port { cause: CoiError::BadImage(_), .. }),
                    Some((name, warn)),
                ) => {
                    if self.images.advance_to(registration.id) {
                        warn(name, &error);
                    }
                }
                (outcome, _) => outcome?,
            }
        }
        self.images.advance_to(newest);
        Ok(())
    }

    fn load(&self, registration: &Registration) -> Result<(), Error> {
        let (Registration { id, image, is_withdrawn }, process) = (registration, self.process());
        let code = image.code.as_deref().map_err(|reason| CoiError::BadImage(reason.clone()))?;
        let (notifier, step) = (self.notifier(None), || Step::Load { image: *id, code });
        let (library, file, found) = if let Some((path, host)) = &image.file {
            let device = notifier.around_step(step, || self.open_file(path))?;
            let file = LoadedFile { image: *id, host: *host, device };
            let symbols = image.symbols().iter();
            let own = symbols.filter_map(|it| Some((it, file.translate(it.host_address()?))));
            (None, Some(file), Ok((Vec::new(), own.collect())))
        } else {
            let load = || process.port.load_library(&process.handle, code);
            let library = notifier.around_step(step, load)?;
            let needs_libraries = !image.library_symbols.is_empty() && !self.is_unified();
            let of_libraries = if needs_libraries { &image.library_symbols[..] } else { &[] };
            let found = self
                .find(&library, of_libraries)
                .and_then(|of_libraries| Ok((of_libraries, self.find(&library, image.symbols())?)));
            (Some(library), None, found)
        };

        let (mut instance, mut instances) =
            (Instance::new(*id, library), self.images.instances.lock());
        // Meanwhile another thread may have loaded the image, or the program may have closed it.
        if self.has_loaded(*id) || is_withdrawn.load(Acquire) {
            drop(instances);
            return self.close(instance);
        }
        if let Err(error) = found
            .and_then(|(of_libraries, own)| self.link(image, &of_libraries, &own, &mut instance))
        {
            self.unlink(&instance);
            drop(instances);
            // The first failure is the one to report.
            let _ = self.unload(instance);
            return Err(error);
        }
        instances.push(instance);
        self.images.files.write().extend(file);
        self.images.advance_to(*id);
        drop(instances);
        tracing::debug!(device = self.index, symbols = image.symbols().len(), "loaded an image");
        Ok(())
    }

    /// Has the device open one of the host's files, and gives the address of its code there.
    fn open_file(&self, path: &[u8]) -> Result<DeviceAddr, Error> {
        match self.find_statics(&[path])?[..] {
            [address] if address != 0 => Ok(DeviceAddr::new(address)),
            _ => {
                let reason = format!("the device cannot open `{}`", String::from_utf8_lossy(path));
                Err(CoiError::BadImage(reason).into())
            }
        }
    }

    /// The addresses of `symbols`. A compiler may emit a region for the host alone, which is an
    /// error only if that region is launched. So a kernel that the library lacks is left out.
    fn find<'a>(&self, library: &P::Library, symbols: &'a [Symbol]) -> Result<Found<'a>, Error> {
        let Process { port, handle, .. } = self.process();
        let find = |symbol: &'a Symbol| match port.find_symbol(handle, library, &symbol.name) {
            Err(CoiError::NoSuchSymbol(_)) if matches!(symbol.kind, SymbolKind::Kernel(_)) => None,
            outcome => Some(outcome.map(|address| (symbol, address))),
        };
        Ok(symbols.iter().filter_map(find).collect::<Result<_, _>>()?)
    }

    fn link(
        &self,
        image: &Image,
        of_libraries: &Found<'_>,
        own: &Found<'_>,
        instance: &mut Instance<P>,
    ) -> Result<(), Error> {
        self.link_symbols(of_libraries, instance)?;
        // The libraries' symbols outlive the image, and later images count on them.
        instance.associations.clear();
        if image.translates_indirect_calls {
            self.define_indirect(own)?;
        }
        self.link_symbols(own, instance)?;
        let (notifier, image) = (self.notifier(None), instance.id);
        for (Symbol { name, kind }, _) in own.iter().filter(|_| notifier.wants(Interest::STEPS)) {
            if let SymbolKind::Variable(host) = *kind
                && let Some(address) = self.locate(host.start())?
            {
                notifier.step(Edge::End, || Step::Global { image, name, host, address });
            }
        }
        Ok(())
    }

    fn link_symbols(&self, symbols: &Found<'_>, instance: &mut Instance<P>) -> Result<(), Error> {
        let mut constructors = Vec::new();
        for &(symbol, address) in symbols {
            match symbol.kind {
                // Several images may have one weak kernel. The first image serves them all.
                SymbolKind::Kernel(id) => {
                    self.images.kernels.write().entry(id).or_insert_with(|| {
                        instance.kernels.push(id);
                        LoadedKernel {
                            address,
                            symbol: String::from_utf8_lossy(&symbol.name).into(),
                        }
                    });
                }
                SymbolKind::Variable(host) => self.pair(host, address, instance)?,
                SymbolKind::Linked(host) => {
                    self.consult_table(|planning| openmp::link(planning, host, address))?;
                }
                SymbolKind::Reference(host) => {
                    self.pair(host, address, instance)?;
                    let device = Span::new(address, host.len())?;
                    // SAFETY: `Image::new` requires a reference to be readable while its image is
                    // registered, and unregistering waits for our lock. No kernel of it has run.
                    unsafe { self.copy(None, Way::ToDevice, &host.into(), &device.into()) }?;
                }
                SymbolKind::FunctionPointer(host) => {
                    let function = self.read_pointer(address)?;
                    self.pair(Span::new(host, ByteLen::new(1))?, function, instance)?;
                }
                SymbolKind::VirtualTable(_) => {}
                SymbolKind::Constructor => constructors.push(address),
                SymbolKind::Destructor => instance.destructors.push(address),
            }
        }
        constructors.into_iter().try_for_each(|function| self.run_without_arguments(function))
    }

    /// Tells the device where it has the indirect functions and the virtual tables among `symbols`.
    fn define_indirect(&self, symbols: &Found<'_>) -> Result<(), Error> {
        for &(symbol, pointer) in symbols {
            let (host, len) = match symbol.kind {
                SymbolKind::FunctionPointer(host) => (host, ByteLen::new(1)),
                SymbolKind::VirtualTable(host) => (host.start(), host.len()),
                _ => continue,
            };
            let words =
                [self.index.into(), host.get(), len.get(), self.read_pointer(pointer)?.get()];
            // SAFETY: the image's maker has said that the sink understands this request, and the
            // items are plain words.
            unsafe { self.target(None, Kernel::define_indirect(), &words.map(MapItem::Literal)) }?;
        }
        Ok(())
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
        unsafe { self.copy(None, Way::ToHost, &host.into(), &device.into()) }?;
        Ok(DeviceAddr::new(value))
    }

    /// Runs one of an image's constructors or destructors.
    fn run_without_arguments(&self, function: DeviceAddr) -> Result<(), Error> {
        // SAFETY: `Image::new` requires such a symbol to be a kernel that takes no arguments.
        unsafe { self.target(None, Kernel::new(function), &[]) }
    }

    /// Runs the destructors of an image that is unregistered, and unloads it if `code` says so.
    pub(crate) fn withdraw_image(&self, id: ImageId, code: Code) {
        if self.process().check().is_err() {
            return;
        }
        let mut instances = self.images.instances.lock();
        let Some(instance) = instances.iter_mut().find(|instance| instance.id == id) else {
            return;
        };
        instance.is_registered = false;
        let mut outcome =
            instance.destructors.iter().rev().try_for_each(|&at| self.run_without_arguments(at));
        drop(instances);
        if code == Code::Unload {
            outcome = outcome.and(self.unload_where(|instance| instance.id == id));
        }
        if let Err(error) = outcome {
            tracing::warn!("cannot unload an image from device {}: {error}", self.index);
        }
    }

    fn unload_where(&self, is_meant: impl Fn(&Instance<P>) -> bool) -> Result<(), Error> {
        let mut instances = self.images.instances.lock();
        let removed: Vec<_> = instances.extract_if(.., |instance| is_meant(instance)).collect();
        for instance in &removed {
            self.unlink(instance);
        }
        drop(instances);
        removed.into_iter().map(|instance| self.unload(instance)).fold(Ok(()), Result::and)
    }

    fn unlink(&self, instance: &Instance<P>) {
        for &host in &instance.associations {
            // This fails only if the program has ended the association, or the device is gone.
            let _ = self.disassociate(host);
        }
        self.images.files.write().retain(|file| file.image != instance.id);
        let mut kernels = self.images.kernels.write();
        for id in &instance.kernels {
            kernels.remove(id);
        }
    }

    /// Closes an instance that was unlinked. No lock may be held, since a tool may call the loader.
    fn unload(&self, instance: Instance<P>) -> Result<(), Error> {
        self.notifier(None).step(Edge::Begin, || Step::Unload { image: instance.id });
        self.close(instance)
    }

    fn close(&self, instance: Instance<P>) -> Result<(), Error> {
        let Process { port, handle, .. } = self.process();
        Ok(instance.library.map_or(Ok(()), |library| port.unload_library(handle, library))?)
    }
}
