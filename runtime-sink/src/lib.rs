//! The part of offsim that runs on a device.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! A *sink* is the program that runs on a device. [`serve`] reads each of the host's requests,
//! hands it to the front end's [`Kernels`], and writes the reply. The host has already put the data
//! in place, so the sink keeps no state. A malformed request and a kernel's panic both go back to
//! the host as a [`Failure`], and the device goes on.
//!
//! # Genuine requests
//! A request holds addresses that the sink follows and calls. It is *genuine* if the host side of
//! the same front end made it for this process: every address in it is then what the request says,
//! and stays so until the call is answered. Each `unsafe` function here needs that.

mod region;
mod sampling;
mod stopwatch;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use offsim_domain::intel::Names;
use offsim_domain::wire::{
    Failure, Forwarded, Greeting, RUN_FUNCTION, Reply, ReplyWriter, Request, VarReader, Words,
};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_ports::{RunFunction, SinkPort};

pub use offsim_linux::call::call_with_words;
pub use offsim_linux::{library_main, stdio};
pub use region::{Region, Variable};
pub use sampling::Sampling;
pub use stopwatch::Stopwatch;

/// What the host may name on this sink.
#[derive(Debug, Default)]
pub struct Tables {
    /// The *entries*: kernels in Intel's convention, which list their own variables.
    pub entries: Names,
    /// The functions whose pointers may be sent between the host and the sink.
    pub functions: Names,
    /// The global variables that have a counterpart on the host.
    pub statics: Names,
}

/// The kernels of a front end, which implements the calling conventions that its host side uses.
pub trait Kernels: Sync {
    /// Learns which device this sink is, before any offload.
    ///
    /// # Safety
    /// The greeting is part of a [genuine](crate#genuine-requests) request.
    unsafe fn greet(&self, greeting: Greeting) {
        let _ = greeting;
    }

    /// Lends the tables, as they are now, to `body`.
    fn with_tables<T>(&self, body: impl FnOnce(&Tables) -> T) -> T {
        body(&Tables::default())
    }

    /// The address of the static data that the host knows as `name`.
    ///
    /// # Safety
    /// The name is part of a [genuine](crate#genuine-requests) request.
    unsafe fn find_static(&self, name: &[u8]) -> Option<u64> {
        self.with_tables(|tables| tables.statics.address(name))
    }

    /// The sampling profiler that is to be on while kernels run, if there is one.
    fn sampling(&self) -> Option<&Sampling> {
        None
    }

    /// Runs a C function of machine words, usually with [`call_with_words`].
    ///
    /// # Safety
    /// The arguments are those of one [genuine](crate#genuine-requests) request.
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        Err(Failure::Refused(format!("this sink has no C kernel at {}", call.function)))
    }

    /// Runs an entry, which scatters its parameters from `vars`, runs its kernel on `stopwatch`,
    /// and gathers its results in `reply`.
    ///
    /// # Safety
    /// The arguments are those of one [genuine](crate#genuine-requests) request.
    unsafe fn run_entry(
        &self,
        entry: u64,
        vars: &mut VarReader<'_>,
        reply: &mut ReplyWriter<'_>,
        stopwatch: &mut Stopwatch,
    ) -> Result<(), Failure> {
        let _ = (vars, reply, stopwatch);
        Err(Failure::Refused(format!("this sink has no entry {entry:#x}")))
    }

    /// Runs the entry at an address from the [tables](Self::with_tables).
    ///
    /// # Safety
    /// The arguments are those of one [genuine](crate#genuine-requests) request.
    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        let _ = region;
        Err(Failure::Refused(format!("this sink cannot run the entry at {entry:#x}")))
    }
}

/// Runs the host's calls until the host stops this process.
///
/// # Safety
/// `port` passes its functions only the inputs that the host side of `kernels` gave to
/// [`CoiPort::run`](offsim_ports::CoiPort::run), each once.
pub unsafe fn serve(port: impl SinkPort, kernels: &impl Kernels) -> ! {
    // SAFETY: only `port` can call this closure, and by this function's condition it passes only
    // genuine requests.
    let body = |request: &[u8], reply: &mut [u8]| unsafe { answer(kernels, request, reply) };
    port.serve(&[RunFunction { name: RUN_FUNCTION, body: &body }])
}

/// Runs one request, writes its reply to `output`, and returns the reply's length.
///
/// # Safety
/// `request` is [genuine](crate#genuine-requests) for `kernels`.
#[inline]
pub unsafe fn answer(kernels: &impl Kernels, request: &[u8], output: &mut [u8]) -> usize {
    let mut reply = Reply::new(output);
    // SAFETY: this is the request that the caller knows to be genuine, only parsed.
    let run = || unsafe { dispatch(kernels, Request::read(request)?, &mut reply) };
    // A failed call's results are dropped, so nobody sees what a panic left half done.
    let outcome = catch_unwind(AssertUnwindSafe(run));
    reply.finish(outcome.unwrap_or_else(|panic| Err(Failure::Panicked(message_of(&*panic)))))
}

/// # Safety
/// `request` is genuine for `kernels`.
#[inline]
unsafe fn dispatch(
    kernels: &impl Kernels,
    request: Request<'_>,
    reply: &mut Reply<'_>,
) -> Result<(), Failure> {
    // SAFETY: each method of `kernels` gets the parts of this genuine request, or the address that
    // its own tables give for the request's name. A forwarded request is genuine too, and lies with
    // its reply in two ranges of device memory that the host has set aside for this call.
    unsafe {
        match request {
            Request::Words(call) => kernels.run_words(call),
            Request::Vars { entry, mut vars, is_timed } => {
                measured(kernels, is_timed, reply, |mut reply, stopwatch| {
                    kernels.run_entry(entry, &mut vars, &mut reply, stopwatch)
                })
            }
            Request::Entry { name, vars, is_timed } => kernels.with_tables(|tables| {
                let entry = tables.entries.address(name).ok_or_else(|| {
                    let name = String::from_utf8_lossy(name);
                    Failure::Refused(format!("the sink has no entry `{name}`"))
                })?;
                measured(kernels, is_timed, reply, |reply, stopwatch| {
                    let mut region = Region::new(vars, reply, &tables.functions, stopwatch);
                    kernels.run_region(entry, &mut region)
                })
            }),
            Request::Forwarded(Forwarded { request, reply }) => {
                answer(kernels, &*bytes(request), &mut *bytes(reply));
                Ok(())
            }
            Request::Greeting(greeting) => {
                kernels.greet(greeting);
                Ok(reply.results().result(&u64::from(std::process::id()).to_ne_bytes())?)
            }
            Request::Statics(mut names) => {
                let mut reply = reply.results();
                let address = |name| kernels.find_static(name).unwrap_or(0).to_ne_bytes();
                Ok(names.try_for_each(|name| reply.result(&address(name?)))?)
            }
        }
    }
}

/// Runs an entry under the stopwatch and the profiler.
#[inline]
fn measured(
    kernels: &impl Kernels,
    is_timed: bool,
    reply: &mut Reply<'_>,
    entry: impl FnOnce(ReplyWriter<'_>, &mut Stopwatch) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let _sampled = kernels.sampling().map(Sampling::resume);
    let mut stopwatch = Stopwatch::start(is_timed);
    entry(reply.results(), &mut stopwatch)?;
    Ok(stopwatch.stop().map_or(Ok(()), |times| reply.results().times(times))?)
}

fn bytes(span: Span<DeviceAddr>) -> *mut [u8] {
    let start = std::ptr::with_exposed_provenance_mut(span.start().get() as usize);
    std::ptr::slice_from_raw_parts_mut(start, span.len().as_usize())
}

fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a value that is no text").to_owned()
}
