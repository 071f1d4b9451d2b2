//! The one engine of a host process.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use offsim_domain::HostAddr;
use offsim_ports::SinkProgram;
use offsim_runtime_host::{Code, Engine, ImageId};
use offsim_runtime_sink::stdio;
use offsim_sim_device::{Config, Simulator, trap_faults};
use parking_lot::Mutex;

use crate::abi::BinaryDescriptor;
use crate::fatal::{Problem, report_fault};
use crate::image::Binary;
use crate::libomp::{Policy, Settings};
use crate::loader::{self, LoadedFiles};
use crate::{device, diagnostics};

pub(crate) type Device = offsim_runtime_host::Device<Simulator>;

/// The clauses of `requires` that a device with memory of its own cannot meet.
const UNMET_REQUIREMENTS: [(u64, &str); 2] =
    [(0x2, "reverse_offload"), (0x8, "unified_shared_memory")];

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(crate) struct Runtime {
    pub(crate) engine: Engine<Simulator>,
    pub(crate) settings: Settings,
    /// By the address of each binary's descriptor.
    images: Mutex<Vec<(HostAddr, ImageId)>>,
    requirements: AtomicU64,
    /// Whether our exit handler is newer than every binary's.
    is_watching_exit: AtomicBool,
}

impl Runtime {
    /// The runtime, unless this process is a device. The user's libraries are loaded there too,
    /// and call us as they would on the host. For them there is nowhere further to offload to.
    #[inline]
    pub(crate) fn get() -> Option<&'static Self> {
        RUNTIME
            .get()
            .or_else(|| device::identity().is_none().then(|| RUNTIME.get_or_init(Self::new)))
    }

    #[cold]
    fn new() -> Self {
        diagnostics::install();
        let config = Config::from_env().unwrap_or_else(|error| Problem::new(error).abort());
        // The program may change its directory before it first offloads.
        let library = loader::file_at(HostAddr::of(&raw const RUNTIME)).unwrap_or_default().0;
        let library = std::path::absolute(&library).unwrap_or(library);
        Self {
            engine: Engine::new(Simulator::new(config), move |_| prepare_device(library.clone())),
            settings: Settings::find(),
            images: Mutex::default(),
            requirements: AtomicU64::new(0),
            is_watching_exit: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// As for [`Binary::read`].
    pub(crate) unsafe fn register(&self, descriptor: &BinaryDescriptor) {
        // SAFETY: the conditions are the caller's.
        let Binary { image, requirements } = unsafe { Binary::read(descriptor) };
        self.require(requirements);
        self.is_watching_exit.store(false, Relaxed);
        if let Some(id) = image.map(|image| self.engine.register(image)) {
            self.images.lock().push((HostAddr::of(descriptor), id));
        }
    }

    pub(crate) fn unregister(&self, descriptor: HostAddr) {
        let image = self.images.lock().extract_if(.., |(at, _)| *at == descriptor).next();
        if let Some((_, id)) = image {
            stdio::flush_pending();
            // At exit, other threads may still be running the image's kernels.
            self.engine
                .unregister(id, if IS_EXITING.load(Relaxed) { Code::Keep } else { Code::Unload });
        }
    }

    pub(crate) fn require(&self, requirements: u64) {
        self.requirements.fetch_or(requirements, Relaxed);
    }

    /// The number of devices, which is also the host's device number.
    #[inline]
    pub(crate) fn device_count(&self) -> u32 {
        if self.settings.policy() == Policy::Disabled { 0 } else { self.engine.device_count() }
    }

    /// Whether `number` means the host. It may be given as -1 (`omp_initial_device`).
    #[inline]
    pub(crate) fn is_host(&self, number: i64) -> bool {
        number == -1 || number == self.device_count().into()
    }

    /// The device on which a construct runs, or none if it runs on the host.
    #[inline]
    pub(crate) fn device_for_construct(&self, number: i64) -> Result<Option<&Device>, Problem> {
        match (self.settings.policy(), self.engine.device_count()) {
            (Policy::Mandatory, 0) => {
                Err(Problem::new("OMP_TARGET_OFFLOAD is mandatory, and there is no device"))
            }
            (Policy::Disabled, _) | (_, 0) => Ok(None),
            _ if self.is_host(number) => Ok(None),
            _ => {
                self.watch_for_exit();
                self.check_requirements()?;
                Ok(Some(self.engine.device(number)?))
            }
        }
    }

    /// A binary unregisters in the same way at `dlclose` and at exit. Only at exit does a handler
    /// run first that was installed after the binary's own.
    #[inline]
    fn watch_for_exit(&self) {
        extern "C" fn note_exit() {
            IS_EXITING.store(true, Relaxed);
        }
        if !self.is_watching_exit.load(Relaxed) {
            self.is_watching_exit.store(true, Relaxed);
            // SAFETY: this library is never unloaded.
            unsafe { libc::atexit(note_exit) };
        }
    }

    #[inline]
    fn check_requirements(&self) -> Result<(), Problem> {
        let required = self.requirements.load(Relaxed);
        UNMET_REQUIREMENTS.iter().find(|(bit, _)| required & bit != 0).map_or(
            Ok(()),
            |(_, clause)| {
                Err(Problem::new(format!(
                    "the program requires {clause}, which the simulated device lacks"
                ))
                .help("OMP_TARGET_OFFLOAD=disabled runs its target regions on the host"))
            },
        )
    }

    /// Stops the devices that were started, which run their destructors if they are idle.
    pub(crate) fn stop_devices() {
        if let Some(runtime) = RUNTIME.get() {
            stdio::flush_pending();
            runtime.engine.stop();
        }
    }
}

/// Gets the host ready for a device, whose program is this `library`, run by the loader.
fn prepare_device(library: PathBuf) -> SinkProgram {
    // As late as this, so that a handler from the program's start-up does not hide ours.
    trap_faults(report_fault);
    // An image's constructors may print.
    stdio::flush_pending();
    let files = LoadedFiles::now();
    let arguments = vec!["--library-path".into(), files.search_path(), library.into()];
    SinkProgram::new(device::SINK_NAME, files.interpreter(), arguments)
}

/// A library's destructor runs after the exit handlers and the destructors of all that use it,
/// any of which may still offload.
#[used]
#[unsafe(link_section = ".fini_array")]
static STOP_DEVICES_AT_EXIT: extern "C" fn() = {
    extern "C" fn stop_devices() {
        Runtime::stop_devices();
    }
    stop_devices
};
