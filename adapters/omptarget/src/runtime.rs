//! The one engine of a host process.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offsim_check::Checker;
use offsim_domain::HostAddr;
use offsim_ports::SinkProgram;
use offsim_profile::{Profiler, Trace};
use offsim_runtime_host::{Code, Error, ImageId, Observers, Platform};
use offsim_runtime_sink::stdio;
use offsim_sim_device::{Config, Placement, Simulator, handle_host_faults};
use parking_lot::Mutex;

use crate::abi::BinaryDescriptor;
use crate::convention::Conventions;
use crate::fatal::{Problem, report_fault};
use crate::libomp::{Policy, Settings};
use crate::loader::{self, LoadedFiles};
use crate::requirements::Requirements;
use crate::watch::Watchers;
use crate::{device, diagnostics, image, libomp, unified};

pub(crate) type Device = offsim_runtime_host::Device<Simulator>;

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(crate) struct Runtime {
    pub(crate) engine: Platform<Simulator>,
    pub(crate) settings: Settings,
    pub(crate) requirements: Requirements,
    pub(crate) conventions: Conventions,
    pub(crate) watchers: Arc<Watchers>,
    pub(crate) checker: Option<Arc<Checker>>,
    trace: Option<Arc<Trace>>,
    is_unified_wanted: bool,
    /// By the address of each binary's descriptor.
    images: Mutex<Vec<(HostAddr, ImageId)>>,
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
        let settings = Config::from_env().and_then(|it| Ok((it, Config::is_unified_wanted()?)));
        let (config, is_unified_wanted) =
            settings.unwrap_or_else(|error| Problem::new(error).abort());
        // The program may change its directory before it first offloads.
        let library = loader::file_at(HostAddr::of(&raw const RUNTIME)).unwrap_or_default().0;
        let library = std::path::absolute(&library).unwrap_or(library);
        let simulator = Simulator::new(config)
            .with_placement(placement)
            .with_cleanup(libomp::remove_marker_file);
        let watchers = Arc::new(Watchers::from_env());
        let checker = Checker::new(None).unwrap_or_else(|error| Problem::new(error).abort());
        let granularity = || {
            diagnostics::setting(
                "LIBOMPTARGET_PROFILE_GRANULARITY",
                "a number of microseconds",
                |text| text.parse().ok(),
            )
        };
        let trace = Trace::from_env(granularity).map(Arc::new);
        let engine = Platform::new(simulator, move |_| prepare_device(library.clone()));
        Self {
            engine: engine.with_observers(
                Observers::default()
                    .with(Some(watchers.clone()))
                    .with(checker.clone())
                    .with(Profiler::with_trace(trace.clone())),
            ),
            trace,
            checker,
            settings: Settings::find(),
            images: Mutex::default(),
            requirements: Requirements::default(),
            conventions: Conventions::default(),
            watchers,
            is_unified_wanted,
            is_watching_exit: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// As for [`image::read`].
    pub(crate) unsafe fn register(&self, descriptor: &BinaryDescriptor) {
        // SAFETY: the conditions are the caller's.
        let image = unsafe { image::read(descriptor, &self.requirements) };
        let image = image.unwrap_or_else(|problem| problem.abort());
        self.is_watching_exit.store(false, Relaxed);
        if let Some(image) = image {
            self.conventions.add(&image);
            let id = self.engine.register(image);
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
            if IS_EXITING.load(Relaxed) && self.images.lock().is_empty() {
                self.watchers.before_exit();
            }
        }
    }

    /// The device with this number, started and with every image loaded.
    #[inline]
    pub(crate) fn device(&self, number: i64) -> Result<&Device, Error> {
        self.watch_for_exit();
        Ok(self.engine.device(number)?)
    }

    /// The number of devices, which is also the host's device number.
    #[inline]
    pub(crate) fn device_count(&self) -> u32 {
        if self.settings.policy() == Policy::Disabled { 0 } else { self.engine.device_count() }
    }

    /// Whether `number` means the host. It may be given as -1 (`omp_initial_device`).
    #[inline]
    pub(crate) fn is_host(&self, number: i64) -> bool {
        number == -1 || number == i64::from(self.device_count())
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
            _ => self.check_requirements(self.device(number)?).map(Some),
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
    fn check_requirements<'a>(&self, device: &'a Device) -> Result<&'a Device, Problem> {
        match self.requirements.needing_unified() {
            Some(clause) if !device.is_unified() => Err(Problem::new(format!(
                "a library requires {clause}, but was loaded after the device had started"
            ))
            .help(format!("run the program with --unified ({}=1)", Config::UNIFIED_VARIABLE))),
            _ => Ok(device),
        }
    }

    /// Notes that a failure ends the program, and says whether `offsim check` will explain it.
    pub(crate) fn abandon_check() -> bool {
        RUNTIME.get().and_then(|runtime| runtime.checker.as_ref()).is_some_and(|it| it.abandon())
    }

    /// Stops the devices that were started, which run their destructors if they are idle.
    pub(crate) fn stop_devices() {
        if let Some(runtime) = RUNTIME.get() {
            stdio::flush_pending();
            runtime.engine.stop();
            runtime.trace.as_deref().map(Trace::save);
        }
    }
}

fn placement() -> Placement {
    let is_unified =
        |it: &Runtime| it.is_unified_wanted || it.requirements.needing_unified().is_some();
    if RUNTIME.get().is_some_and(is_unified) {
        Placement::Unified(unified::sink())
    } else {
        Placement::Apart
    }
}

/// Gets the host ready for a device, whose program is this `library`, run by the loader.
fn prepare_device(library: PathBuf) -> SinkProgram {
    if let Some(runtime) = RUNTIME.get() {
        runtime.watchers.connect_tool();
    }
    // As late as this, so that a handler from the program's start-up does not hide ours.
    handle_host_faults(report_fault);
    // An image's constructors may print.
    stdio::flush_pending();
    let files = LoadedFiles::now();
    let mut arguments = vec!["--library-path".into(), files.search_path(), library.into()];
    arguments.extend(libomp::file().map(Into::into));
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
