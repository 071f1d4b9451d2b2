//! This executable as a device's program.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use offsim_domain::wire::{Failure, Greeting, ReplyWriter, VarReader};
use offsim_liboffload_shared::backend::serve_if_sink;
use offsim_ports::SinkProgram;
use offsim_runtime_sink::{Kernels, Region, Sampling, Stopwatch, Tables};

use crate::executable::function_at;
use crate::{kernel, raw};

const SINK_NAME: &str = "rust";

#[used]
#[unsafe(link_section = ".init_array")]
static BECOME_DEVICE_IF_ASKED: extern "C" fn() = {
    extern "C" fn become_device_if_asked() {
        // SAFETY: constructors run before the program has started any thread.
        unsafe { serve_if_sink(SINK_NAME, |_| RustKernels::default()) };
    }
    become_device_if_asked
};

pub(crate) fn program() -> SinkProgram {
    SinkProgram::in_this_executable(SINK_NAME)
}

/// The kernels in this executable.
#[derive(Default)]
struct RustKernels {
    tables: OnceLock<(Arc<Tables>, Option<Sampling>)>,
}

impl Kernels for RustKernels {
    /// The context is the place of the function that makes the tables.
    unsafe fn greet(&self, greeting: Greeting) {
        // SAFETY: the host found this place for such a function, in the same executable.
        let make: fn() -> raw::Tables =
            unsafe { std::mem::transmute(function_at(greeting.context)) };
        let (tables, sampling) = make().for_sink();
        self.tables.get_or_init(|| (Arc::new(tables), sampling));
    }

    #[inline]
    fn tables(&self) -> Arc<Tables> {
        self.tables.get().map(|(tables, _)| Arc::clone(tables)).unwrap_or_default()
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
        // SAFETY: the host found this place for an `Entry`, in the same executable.
        Ok(flushed(unsafe {
            std::mem::transmute::<*const (), kernel::Entry>(function_at(entry))(
                vars, reply, stopwatch,
            )
        })?)
    }

    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        let entry = std::ptr::with_exposed_provenance::<()>(entry as usize);
        // SAFETY: our tables hold only such entries, and the host vouches for this call of it.
        let outcome = unsafe {
            std::mem::transmute::<*const (), raw::Entry>(entry)(&mut raw::Region(region))
        };
        flushed(outcome).map_err(|refusal| refusal.0)
    }
}

/// A line that the kernel left unfinished must come before the host's next output.
#[inline]
fn flushed<T>(outcome: T) -> T {
    let _ = std::io::stdout().flush();
    outcome
}
