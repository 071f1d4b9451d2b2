//! This executable as a device's program.

use std::cell::Cell;
use std::ffi::c_int;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use offsim_backend::Sink;
use offsim_domain::wire::{Failure, Greeting, ReplyWriter, VarReader};
use offsim_linux::constructors::{self, Constructor, Strings};
use offsim_ports::SinkProgram;
use offsim_runtime_sink::{Kernels, Region, Sampling, Stopwatch, Tables, serve};

use crate::executable::function_at;
use crate::{kernel, raw};

const SINK_NAME: &str = "rust";

thread_local! {
    /// On a device, the connection to the host, while the remaining constructors run. It has no
    /// destructor, since registering one would take the loader's lock.
    static STARTING: Cell<Option<ManuallyDrop<Sink>>> = const { Cell::new(None) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: Constructor = become_device_if_asked;

/// A device never reaches `main`. But kernels may use what any constructor sets up, such as a C++
/// global, so this first runs the constructors that the linker has put after it.
///
/// # Safety
/// Only glibc may call this, as a constructor.
unsafe extern "C" fn become_device_if_asked(
    count: c_int,
    arguments: Strings,
    environment: Strings,
) {
    // SAFETY: constructors run before the program has started any thread.
    if let Some(sink) = unsafe { offsim_backend::connect(SINK_NAME) } {
        STARTING.set(Some(ManuallyDrop::new(sink)));
        // SAFETY: this is that entry's constructor with its own arguments, and the next line does
        // not return, since the sink is still in place.
        unsafe { constructors::run_after(&CONSTRUCTOR, count, arguments, environment) };
        serve_if_starting();
    }
}

/// Serves the host for good, if this is a device that is still running its constructors.
pub(crate) fn serve_if_starting() {
    if let Some(sink) = STARTING.take() {
        // SAFETY: only this crate's host side starts a sink of this name, and the sink of a backend
        // of this build passes on only what that host sent.
        unsafe { serve(ManuallyDrop::into_inner(sink), &RustKernels::default()) }
    }
}

pub(crate) fn program() -> SinkProgram {
    SinkProgram::in_this_executable(SINK_NAME)
}

/// The kernels in this executable.
#[derive(Default)]
struct RustKernels {
    tables: OnceLock<(Tables, Option<Sampling>)>,
}

impl Kernels for RustKernels {
    /// The greeting's context is the offset of the user's function that makes the tables.
    unsafe fn greet(&self, greeting: Greeting) {
        // SAFETY: `Builder::build` took this offset of a function of this type, in the same
        // executable.
        let make: fn() -> raw::Tables =
            unsafe { std::mem::transmute(function_at(greeting.context)) };
        self.tables.get_or_init(|| make().for_sink());
    }

    #[inline]
    fn with_tables<T>(&self, body: impl FnOnce(&Tables) -> T) -> T {
        match self.tables.get() {
            Some((tables, _)) => body(tables),
            None => body(&Tables::default()),
        }
    }

    #[inline]
    fn sampling(&self) -> Option<&Sampling> {
        self.tables.get()?.1.as_ref()
    }

    unsafe fn run_entry(
        &self,
        entry: u64,
        vars: &mut VarReader<'_>,
        reply: &mut ReplyWriter<'_>,
        stopwatch: &mut Stopwatch,
    ) -> Result<(), Failure> {
        // SAFETY: the host took this offset of a `kernel::Entry`, in the same executable.
        let entry = unsafe { std::mem::transmute::<*const (), kernel::Entry>(function_at(entry)) };
        // SAFETY: the host's `describe` chose this entry for the types of these very variables.
        Ok(flushed(unsafe { entry(vars, reply, stopwatch) })?)
    }

    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        let entry = std::ptr::with_exposed_provenance::<()>(entry as usize);
        // SAFETY: the address comes from our table of entries, to which `Tables::entry` adds only
        // functions of this type. The caller of `raw::Host::offload` has promised that this entry
        // is sound to run on the variables that it sent.
        let outcome = unsafe {
            std::mem::transmute::<*const (), raw::Entry>(entry)(&mut raw::Region(region))
        };
        flushed(outcome).map_err(|refusal| refusal.0)
    }
}

/// Flushes standard output, since a line that the kernel left unfinished must come before the
/// host's next output.
#[inline]
fn flushed<T>(outcome: T) -> T {
    let _ = std::io::stdout().flush();
    outcome
}
