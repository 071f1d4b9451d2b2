//! Putting the runtime together at the first call, and getting the host ready for each device.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsim_backend::Options;
use offsim_backend::simulator::{Config, Placement, handle_host_faults};
use offsim_check::Checker;
use offsim_domain::{Address, HostAddr};
use offsim_linux::modules;
use offsim_openmp_shared::{listeners, shape, tasking};
use offsim_ports::SinkProgram;
use offsim_profile::{Profiler, Trace};
use offsim_runtime_host::{Observers, Platform, get_or_race};
use offsim_runtime_sink::stdio;

use crate::kernels::SINK_NAME;
use crate::library::{Binaries, LIBRARY, Library};
use crate::observers::LlvmObservers;
use crate::problem::Problem;
use crate::runtime::{Caller, Runtime};
use crate::{diagnostics, fatal, identity, libomp, unified};

/// This library's state, unless the process is a device. The user's libraries are loaded on a
/// device too, and call us as they would on the host, but have nowhere further to offload to.
#[inline]
pub(crate) fn library() -> Option<&'static Library> {
    LIBRARY.get().or_else(|| identity::get().is_none().then(on_host))
}

/// The code that is calling one of OpenMP's routines now.
pub(crate) fn caller() -> Caller {
    identity::get().map_or_else(
        || Caller::Host(&LIBRARY.get().unwrap_or_else(on_host).runtime),
        Caller::Kernel,
    )
}

fn on_host() -> &'static Library {
    let library = get_or_race(&LIBRARY, || new_library().unwrap_or_else(|it| fatal::abort(&it)));
    tasking::start_on_host(
        library.checker.as_deref(),
        library.runtime.reordering_seed(),
        libomp::wrap,
    );
    library
}

#[cold]
fn new_library() -> Result<Library, Problem> {
    diagnostics::install();
    let mut options = Options::default();
    options.cleanup = Some(libomp::remove_marker_file);
    // SAFETY: the only images that are loaded are those that the program's own binaries register,
    // which are as sound to load in this process as the binaries themselves.
    unsafe { options.set_placement(placement) };
    let port = offsim_backend::open(&options).map_err(Problem::new)?;
    let is_unified_wanted = Config::is_unified_wanted().map_err(Problem::new)?;
    shape::check().map_err(Problem::new)?;
    let checker = Checker::new(None).map_err(Problem::new)?;
    let trace = Trace::from_env(|| {
        let microseconds = |text: &str| text.parse().ok();
        diagnostics::setting(
            "LIBOMPTARGET_PROFILE_GRANULARITY",
            "a number of microseconds",
            microseconds,
        )
    })
    .map(Arc::new);

    let observers = Arc::new(LlvmObservers::from_env());
    let all = Observers::default()
        .with(Some(Arc::clone(&observers)))
        .with(checker.clone())
        .with(Profiler::with_trace(trace.clone()));
    let file = own_file();
    let platform = Platform::new(port, move |_| prepare_device(&file)).with_observers(all);
    let runtime = Arc::new(Runtime::new(platform, libomp::Settings::find()));
    observers.attach(&runtime);
    Ok(Library {
        runtime,
        observers,
        checker,
        trace,
        is_unified_wanted,
        binaries: Binaries::default(),
    })
}

/// The path of this library. It is absolute, since the program may change its directory.
fn own_file() -> PathBuf {
    let (file, _) = modules::file_at(HostAddr::of(&raw const LIBRARY).get()).unwrap_or_default();
    std::path::absolute(&file).unwrap_or(file)
}

fn placement() -> Placement {
    let is_unified = |it: &Library| {
        it.is_unified_wanted || it.runtime.requirements().needing_unified_device().is_some()
    };
    if LIBRARY.get().is_some_and(is_unified) {
        Placement::Unified(unified::sink())
    } else {
        Placement::Separate
    }
}

/// Gets the host ready for a device, and gives the device's program: the dynamic loader, running
/// this library's `file`.
fn prepare_device(file: &Path) -> SinkProgram {
    if let Some(library) = LIBRARY.get() {
        library.observers.connect_tool();
        listeners::prepare_mpi(library.checker.as_deref());
    }
    // The handler is installed this late so that one from the program's start-up cannot hide it.
    handle_host_faults(fatal::report_fault);
    // An image's constructors may print.
    stdio::flush_pending();
    let mut arguments = vec!["--library-path".into(), search_path(), file.into()];
    arguments.extend(libomp::file().map(Into::into));
    SinkProgram::new(SINK_NAME, modules::interpreter(), arguments)
}

/// A search path with which a device finds the libraries that the host has. An image needs them
/// too, and cannot use a path relative to `$ORIGIN`, because an image is in no folder.
fn search_path() -> OsString {
    let inherited = std::env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let (libraries, mut folders) = (modules::library_paths(), Vec::from_iter(inherited.as_deref()));
    for folder in libraries.iter().filter_map(|file| file.parent()).map(Path::as_os_str) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(OsStr::new(":"))
}
