//! This library's state in a host process, from the first offload until the process ends.

use std::sync::{Arc, OnceLock};

use offsim_backend::simulator::{Config, handle_host_faults};
use offsim_backend::{Fault, Options, Port};
use offsim_check::Checker;
use offsim_domain::HostAddr;
use offsim_domain::check::CHECK_VARIABLE;
use offsim_linux::modules::has_library;
use offsim_linux::{signal, stdio};
use offsim_openmp_shared::fatal::{self, Host};
use offsim_openmp_shared::problem::Problem;
use offsim_openmp_shared::{diagnostics, identity, listeners, shape, tasking};
use offsim_ports::{Cause, CoiError};
use offsim_profile::Profiler;
use offsim_runtime_host::openacc::{Queue, Queues};
use offsim_runtime_host::{Error, Observers, Platform, get_or_race, openmp};

use crate::binaries::Binaries;
use crate::libgomp::{Libgomp, Settings};
use crate::{device, wrappers};

pub(crate) type Device = Arc<offsim_runtime_host::Device<Port>>;
pub(crate) type Caller = openmp::Caller<'static, Port, Settings>;

static LIBRARY: OnceLock<Library> = OnceLock::new();

pub(crate) struct Library {
    pub(crate) runtime: openmp::Runtime<Port, Settings>,
    pub(crate) queues: Queues<Port>,
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) binaries: Binaries,
}

/// This front end, for the code that it shares with LLVM's.
pub(crate) struct Gcc;

impl Host for Gcc {
    fn checker() -> Option<&'static Checker> {
        LIBRARY.get()?.checker.as_deref()
    }

    fn stop_devices() {
        if let Some(library) = LIBRARY.get() {
            stdio::flush_pending();
            library.runtime.platform().stop();
        }
    }

    fn die() -> ! {
        // libgfortran's handler would bury the message under a stack of this library's frames.
        if has_library("libgfortran") { signal::die_of(libc::SIGABRT) } else { signal::abort() }
    }
}

/// This library's state, unless the process is a device, which has nowhere further to offload to.
#[inline]
pub(crate) fn library() -> Option<&'static Library> {
    LIBRARY.get().or_else(|| identity::get().is_none().then(on_host))
}

/// The code that is calling one of OpenMP's routines now.
pub(crate) fn caller() -> Caller {
    identity::get().map_or_else(|| Caller::Host(&on_host().runtime), Caller::Kernel)
}

/// GCC's own library.
#[inline]
pub(crate) fn libgomp() -> &'static Libgomp {
    Libgomp::get().unwrap_or_else(|name| {
        let problem = Problem::new(format_args!("libgomp lacks `{}`", name.to_string_lossy()));
        abort(&problem.help("offsim needs the libgomp of GCC 12 or later"))
    })
}

/// Reports the problem and aborts.
#[cold]
pub(crate) fn abort(problem: &Problem) -> ! {
    fatal::abort::<Gcc>(problem)
}

/// Ends the program because of `error`, which `explain` adds to. A kernel that has exited, as
/// Fortran's `stop` does, ends the program with its own status.
#[cold]
pub(crate) fn fail(error: Error, explain: impl FnOnce(Problem) -> Problem) -> ! {
    if let Error::Port { cause: CoiError::ProcessDied(death), .. } = &error
        && let Cause::Exit(status) = death.cause
    {
        std::process::exit(status);
    }
    abort(&explain(error.into()))
}

fn on_host() -> &'static Library {
    get_or_race(&LIBRARY, || Library::new().unwrap_or_else(|problem| abort(&problem)))
}

#[cfg(not(test))]
offsim_linux::before_main!(start);

/// A device never comes back from this. A host starts now if a monitor may have to hear of its threads
/// and tasks, some of which come before its first offload.
#[cfg_attr(test, expect(dead_code, reason = "a test executable is no program of GCC's"))]
extern "C" fn start() {
    device::take_over();
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if is_set(CHECK_VARIABLE) || is_set(Fault::Reorder.variable()) {
        let Library { checker, runtime, .. } = on_host();
        tasking::start_on_host(checker.as_deref(), runtime.reordering_seed(), wrappers::wrap);
    }
}

impl Library {
    #[cold]
    fn new() -> Result<Self, Problem> {
        diagnostics::install();
        if Config::is_unified_wanted().map_err(Problem::new)? {
            let problem = Problem::new("GCC's programs cannot run on a unified device");
            return Err(problem.help("leave out --unified, or run the program without offsim"));
        }
        let port = offsim_backend::open(&Options::default()).map_err(Problem::new)?;
        shape::check().map_err(Problem::new)?;
        let checker = Checker::new(None).map_err(Problem::new)?;
        let observers = Observers::default().with(checker.clone()).with(Profiler::from_env());
        let file = Libgomp::file();
        let platform = Platform::new(port, move |number| {
            // The handler is installed this late so that one from the program's start-up cannot hide it.
            handle_host_faults(fatal::report_fault::<Gcc>);
            listeners::prepare_mpi(Gcc::checker());
            stdio::flush_pending();
            device::program(&file, number)
        });
        let runtime =
            openmp::Runtime::new(platform.with_observers(observers), Settings::new(libgomp()));
        Ok(Self { runtime, queues: Queues::default(), checker, binaries: Binaries::default() })
    }

    /// Call this before a device is used.
    #[inline]
    pub(crate) fn prepare(&self) {
        self.binaries.refresh(self.runtime.platform());
        if self.checker.is_some() {
            // A handler that the program has installed meanwhile would hide a use of a device address.
            handle_host_faults(fatal::report_fault::<Gcc>);
        }
    }

    /// Makes the queue `waiter`, or else the caller, wait for `awaited`, or else for all of a device's queues.
    pub(crate) fn wait(
        &self,
        device: &Device,
        awaited: Option<Queue>,
        waiter: Option<Queue>,
    ) -> Result<(), Error> {
        if let Some(checker) = &self.checker {
            checker.wait_for_queue(
                device.index(),
                awaited.map(Queue::number),
                waiter.map(Queue::number),
            );
        }
        self.queues.wait(device, awaited, waiter)
    }

    /// Has `device` open the file that has `kernel`, unless it has done so.
    #[inline]
    pub(crate) fn load_kernel(&self, device: &Device, kernel: HostAddr) -> Result<(), Error> {
        let platform = self.runtime.platform();
        match device.kernel(kernel) {
            Err(Error::UnknownKernel(_)) if self.binaries.add_kernel(platform, kernel) => {
                platform.device(device.index().into()).map(drop)
            }
            found => found.map(drop),
        }
    }
}

/// A library's destructor runs after the exit handlers, and after the destructors of all that use
/// the library. Any of those may still offload.
#[used]
#[unsafe(link_section = ".fini_array")]
static STOP_DEVICES_AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        Gcc::stop_devices();
    }
    at_exit
};
