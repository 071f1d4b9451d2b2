//! This library's state in a host process, from the first call until the process ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offsim_check::Checker;
use offsim_domain::{Address, HostAddr};
use offsim_linux::sync::Mutex;
use offsim_profile::Trace;
use offsim_runtime_host::{Code, ImageId};
use offsim_runtime_sink::stdio;
use smallvec::SmallVec;

use crate::abi::BinaryDescriptor;
use crate::convention::Conventions;
use crate::image;
use crate::observers::LlvmObservers;
use crate::problem::Problem;
use crate::release::Release;
use crate::runtime::Runtime;

/// The state, once [`start::library`](crate::start::library) has made it.
pub(crate) static LIBRARY: OnceLock<Library> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(crate) struct Library {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) observers: Arc<LlvmObservers>,
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) trace: Option<Arc<Trace>>,
    /// Whether the user asks for unified devices even if the program does not require them.
    pub(crate) is_unified_wanted: bool,
    pub(crate) binaries: Binaries,
}

/// What is known of the executable and the shared libraries that have registered themselves.
#[derive(Default)]
pub(crate) struct Binaries {
    pub(crate) conventions: Conventions,
    registered: Mutex<Vec<Binary>>,
    /// Whether our exit handler is newer than every binary's.
    is_watching_exit: AtomicBool,
}

/// A binary that has an image.
struct Binary {
    /// The address of the descriptor with which the binary has registered.
    descriptor: HostAddr,
    image: ImageId,
    release: Release,
}

impl Binaries {
    /// The release of clang that has built the binary which contains `address`.
    #[cold]
    pub(crate) fn release_at(&self, address: HostAddr) -> Release {
        let known: SmallVec<[_; 8]> =
            self.registered.lock().iter().map(|it| (it.descriptor.get(), it.release)).collect();
        let found = offsim_linux::modules::with_module_at(address.get(), |module| {
            known.into_iter().find(|&(descriptor, _)| module.contains(descriptor))
        });
        found.flatten().map_or(Release::ASSUMED, |(_, release)| release)
    }
}

impl Library {
    /// Takes in what a binary requires, and its image if it has one.
    ///
    /// # Safety
    /// The descriptor is the compiler's, and its binary stays loaded until it is unregistered.
    pub(crate) unsafe fn register(&self, descriptor: &BinaryDescriptor) -> Result<(), Problem> {
        // SAFETY: the descriptor is the compiler's, and its binary outlasts the image.
        let image = unsafe { image::read(descriptor, self.runtime.requirements()) }?;
        let Binaries { conventions, registered, is_watching_exit } = &self.binaries;
        is_watching_exit.store(false, Relaxed);
        if let Some(image) = image {
            let release = image.code().and_then(Release::of_image).unwrap_or(Release::ASSUMED);
            conventions.add(&image, release);
            let image = self.runtime.platform().register(image);
            registered.lock().push(Binary { descriptor: HostAddr::of(descriptor), image, release });
        }
        Ok(())
    }

    pub(crate) fn unregister(&self, descriptor: HostAddr) {
        let registered = &self.binaries.registered;
        let binary = registered.lock().extract_if(.., |it| it.descriptor == descriptor).next();
        let Some(Binary { image: id, .. }) = binary else { return };
        stdio::flush_pending();
        // At exit, other threads may still be running the image's kernels.
        let is_exiting = IS_EXITING.load(Relaxed);
        self.runtime.platform().unregister(id, if is_exiting { Code::Keep } else { Code::Unload });
        if is_exiting && registered.lock().is_empty() {
            self.observers.before_exit();
        }
    }

    /// Call this before a device is used.
    ///
    /// A binary unregisters in the same way at `dlclose` and at exit. The two are told apart by an
    /// exit handler that is newer than the binary's own, and so runs first at exit.
    #[inline]
    pub(crate) fn watch_for_exit(&self) {
        extern "C" fn note_exit() {
            IS_EXITING.store(true, Relaxed);
        }
        if !self.binaries.is_watching_exit.load(Relaxed) {
            self.binaries.is_watching_exit.store(true, Relaxed);
            offsim_linux::process::at_exit(note_exit);
        }
    }
}

/// Stops the devices that were started. An idle device runs its destructors first.
pub(crate) fn stop_devices() {
    if let Some(library) = LIBRARY.get() {
        stdio::flush_pending();
        library.runtime.platform().stop();
        library.trace.as_deref().map(Trace::save);
    }
}

/// A library's destructor runs after the exit handlers, and after the destructors of all that use
/// the library. Any of those may still offload.
#[used]
#[unsafe(link_section = ".fini_array")]
static STOP_DEVICES_AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        stop_devices();
    }
    at_exit
};
