//! The one runtime of a host process, and the modules that are registered with it.

use std::ffi::OsStr;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offsim_backend::{OpenError, Port};
use offsim_check::Checker;
use offsim_domain::HostAddr;
use offsim_liboffload_shared::libc_support::say;
use offsim_linux::sync::Mutex;
use offsim_profile::Profiler;
use offsim_runtime_host::intel::{Host, HostTables, Options, TablesId, read_settings};
use offsim_runtime_host::{ImageId, Observers, Reservation, get_or_race};
use offsim_runtime_sink::stdio;

use crate::exports::{debugger, orsl};
use crate::image::{BadImage, Image};
use crate::problem::Problem;
use crate::sink_program::{Executable, file_name, own_folder, sink_program};

static RUNTIME: OnceLock<Result<Runtime, OpenError>> = OnceLock::new();
static EXECUTABLE: Mutex<Option<Executable>> = Mutex::new(None);

pub(crate) struct Runtime {
    pub(crate) host: Host<Port>,
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) default_device: AtomicI32,
    is_shut_down: AtomicBool,
    /// The process that made the runtime. A forked child must leave its parent's files alone.
    process: u32,
    /// Each module's tables, by the addresses of their nodes.
    tables: Mutex<Vec<([HostAddr; 3], TablesId)>>,
    libraries: Mutex<Vec<(HostAddr, Image, ImageId)>>,
}

impl Runtime {
    #[inline]
    pub(crate) fn get() -> Result<&'static Self, Problem> {
        Ok(get_or_race(&RUNTIME, Self::new).as_ref()?)
    }

    /// The runtime's devices, unless they are shut down.
    #[inline]
    pub(crate) fn host() -> Result<&'static Host<Port>, Problem> {
        let runtime = Self::get()?;
        if runtime.is_shut_down.load(Relaxed) { Err(Problem::ShutDown) } else { Ok(&runtime.host) }
    }

    #[cold]
    fn new() -> Result<Self, OpenError> {
        let port = offsim_backend::open(&offsim_backend::Options::default())?;
        let (settings, mut options) = (read_settings(&port), Options::default());
        options.reservation =
            settings.reserves.then(|| Arc::new(orsl::Calls) as Arc<dyn Reservation>);
        let checker = Checker::new(None)?;
        options.observers = Observers::default().with(checker.clone()).with(Profiler::from_env());
        options.on_start = Some(|device, process| {
            debugger::announce(
                device,
                process,
                EXECUTABLE.lock().as_ref().map(|it| it.name.clone()),
            );
        });
        // The program may change its directory before it first offloads.
        let folder = own_folder();
        let host = Host::new(port, settings, options, move |environment| {
            // The handler is installed this late so that one from the program's start-up does not
            // replace it.
            offsim_backend::explain_faults(offsim_check::host_faulted);
            stdio::flush_pending();
            sink_program(EXECUTABLE.lock().as_ref(), &folder, environment)
        });
        Ok(Self {
            default_device: host.default_device().try_into().unwrap_or(i32::MAX).into(),
            host,
            checker,
            is_shut_down: false.into(),
            process: std::process::id(),
            tables: Mutex::default(),
            libraries: Mutex::default(),
        })
    }

    /// # Safety
    /// Each static in `tables` must be a writable variable of its size, on the host and on the
    /// sink, until the tables are unregistered.
    pub(crate) unsafe fn register_tables(&self, nodes: [HostAddr; 3], tables: HostTables) {
        // SAFETY: our caller keeps each static valid, with one size on both sides, until
        // `unregister_tables`.
        self.tables.lock().push((nodes, unsafe { self.host.register_tables(tables) }));
    }

    pub(crate) fn unregister_tables(&self, nodes: [HostAddr; 3]) {
        for (_, id) in self.tables.lock().extract_if(.., |(known, _)| *known == nodes) {
            self.host.unregister_tables(id);
        }
    }

    /// # Safety
    /// The library must be sound to load, and `image` must stay in memory until it is unregistered.
    pub(crate) unsafe fn register_library(&self, key: HostAddr, image: Image) {
        // SAFETY: our caller has promised that the library is sound to load. No symbols are listed
        // here, since its constructors register its tables.
        let library = unsafe { offsim_runtime_host::Image::new(Ok(image.code), Vec::new()) };
        let library = library.optional(image.name.clone(), |name, cause| {
            say("warning", format_args!("a device goes on without `{name}`: {cause}"));
        });
        self.libraries.lock().push((key, image, self.host.register_image(library)));
    }

    pub(crate) fn unregister_library(&self, key: HostAddr) {
        stdio::flush_pending();
        for (.., id) in self.libraries.lock().extract_if(.., |(known, ..)| *known == key) {
            self.host.unregister_image(id);
        }
    }

    pub(crate) fn register_executable(&self, image: &Image) -> Result<(), BadImage> {
        if EXECUTABLE.lock().is_some() {
            return Err(BadImage::SecondExecutable(image.name.clone()));
        }
        let executable = Executable::new(image, &self.take_libraries_of(image));
        *EXECUTABLE.lock() =
            Some(executable.map_err(|it| BadImage::System(image.name.clone(), it))?);
        Ok(())
    }

    /// The libraries that the sink's loader must find as it starts. They are not loaded again.
    fn take_libraries_of(&self, executable: &Image) -> Vec<Image> {
        let (mut needs, mut taken) = (executable.needs.clone(), Vec::new());
        let mut libraries = self.libraries.lock();
        while let Some(need) = needs.pop() {
            let position =
                libraries.iter().position(|(_, it, _)| file_name(it) == OsStr::new(&need));
            if let Some((_, library, id)) = position.map(|position| libraries.remove(position)) {
                self.host.unregister_image(id);
                needs.extend_from_slice(&library.needs);
                taken.push(library);
            }
        }
        taken
    }

    /// Finishes what is queued, and then [stops](Self::stop).
    pub(crate) fn shut_down(&self) {
        self.host.drain();
        Self::stop();
    }

    /// Stops the devices that were started, which run their destructors if they are idle.
    pub(crate) fn stop() {
        let Some(Ok(runtime)) = RUNTIME.get() else { return };
        if runtime.process == std::process::id() && !runtime.is_shut_down.swap(true, Relaxed) {
            stdio::flush_pending();
            runtime.host.stop();
            debugger::announce_exits();
            drop(EXECUTABLE.lock().take());
        }
    }
}

/// A library's destructor runs after the exit handlers and the destructors of all that use it,
/// any of which may still offload.
#[used]
#[unsafe(link_section = ".fini_array")]
static STOP_AT_EXIT: extern "C" fn() = {
    extern "C" fn stop() {
        Runtime::stop();
    }
    stop
};
