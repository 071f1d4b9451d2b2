//! Ending the program with a message that says which side did what, and where.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use offsim_domain::MapError;
use offsim_ports::{Blame, Cause, CoiError};
use offsim_runtime_host::Error;
use offsim_runtime_sink::stdio;
use offsim_sim_device::{Config, Fault, HostFault};

use crate::activity::Activity;
use crate::runtime::Runtime;
use crate::{libomp, loader};

/// How long a thread that is only a bystander leaves the word to the one that knows more.
const BYSTANDER_DELAY: Duration = Duration::from_secs(5);

/// Why the program cannot go on. It is boxed to keep results small on the fast path.
#[derive(Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    message: String,
    variable: Option<String>,
    place: Option<String>,
    help: Option<Cow<'static, str>>,
    /// Another thread has caused it: by a crash that it will report, or by exiting.
    is_second_hand: bool,
}

impl Problem {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    pub(crate) fn about(mut self, variable: Option<String>) -> Self {
        self.0.variable = variable;
        self
    }

    pub(crate) fn at(mut self, place: String) -> Self {
        self.0.place = Some(place);
        self
    }

    pub(crate) fn help(mut self, help: impl Into<Cow<'static, str>>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Reports the problem and aborts, leaving no process and no file behind.
    #[cold]
    pub(crate) fn abort(self) -> ! {
        static IS_ABORTING: AtomicBool = AtomicBool::new(false);
        if self.0.is_second_hand {
            std::thread::sleep(BYSTANDER_DELAY);
        }
        while IS_ABORTING.swap(true, SeqCst) {
            std::thread::sleep(BYSTANDER_DELAY);
        }
        self.report();
        Runtime::stop_devices();
        std::process::abort()
    }

    fn report(&self) {
        stdio::flush_pending();
        if !Runtime::abandon_check() {
            // One write, so that other threads' output does not cut into it.
            let _ = std::io::stderr().write_all(format!("offsim: error: {self}\n").as_bytes());
        }
        libomp::remove_marker_file(std::process::id());
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, variable, place, help, .. } = &*self.0;
        variable.iter().try_for_each(|variable| write!(f, "`{variable}`: "))?;
        f.write_str(message)?;
        place.iter().try_for_each(|place| write!(f, "\n  {place}"))?;
        help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl From<MapError> for Problem {
    #[cold]
    fn from(error: MapError) -> Self {
        let problem = Self::new(error);
        match error {
            MapError::PartialOverlap { .. } => {
                problem.help("a mapping cannot grow; map the whole range first, or end the other")
            }
            _ => problem,
        }
    }
}

impl From<Error> for Problem {
    #[cold]
    fn from(error: Error) -> Self {
        let mut problem = Self::new(&error);
        match error {
            Error::Map { cause, .. } => cause.into(),
            Error::Port { cause: CoiError::OutOfMemory { .. }, .. } => problem
                .help(format!("map less at once, or raise --memory ({})", Config::MEMORY_VARIABLE)),
            Error::Port { cause: CoiError::NoSuchEngine { .. }, .. } => {
                problem.help(format!("--devices ({}) sets their number", Config::DEVICES_VARIABLE))
            }
            Error::Port { cause: CoiError::ProcessDied(death), .. } => {
                problem.0.is_second_hand =
                    death.blame == Blame::AnotherCall || death.cause == Cause::Stopped;
                match death.cause {
                    Cause::HostAccess(..) => problem.help(
                        "a device cannot reach host memory; map what the pointer points at, \
                         as in map(p[0:n])",
                    ),
                    Cause::Overdue(_) => problem
                        .help(format!("--timeout ({}) sets the limit", Fault::Timeout.variable())),
                    Cause::Garbled => problem.help("a kernel has written through a wild pointer"),
                    _ => problem,
                }
            }
            _ => problem,
        }
    }
}

/// Reports a fault that is about to end the host, if it has to do with offloading.
///
/// It allocates although it runs in a signal handler. Such a fault comes from following one of the
/// program's pointers, so it does not interrupt the allocator at work.
pub(crate) fn report_fault(fault: HostFault) {
    if let Some(device) = fault.device {
        offsim_check::host_faulted(device, fault.device_address(), fault.access, fault.instruction);
    }
    let (place, help) = match (Activity::with_current(|it| it.map(|it| (it.place)())), fault.device)
    {
        (None, None) => return,
        (Some(place), None) => {
            (place, "a range to copy runs past the host's memory, or is read-only")
        }
        (Some(place), Some(_)) => (place, "a device pointer stands where a host pointer belongs"),
        (None, Some(_)) => {
            let code = loader::file_at(fault.instruction).map_or_else(
                || fault.instruction.to_string(),
                |(file, offset)| format!("{}+{offset:#x}", file.display()),
            );
            let place = format!("outside any target region, in the host's code at {code}");
            (
                place,
                "copy the data with omp_target_memcpy or `target update`, or use it in a region",
            )
        }
    };
    Problem::new(fault).at(place).help(help).report();
}
