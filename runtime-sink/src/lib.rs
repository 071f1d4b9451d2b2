//! The part of offsim that runs on a device.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! [`serve`] reads each request, hands it to the front end's [`Kernels`], and writes the reply.
//! The host has already put the data in place, so the sink keeps no state. A malformed request
//! and a kernel's panic both go back to the host as a [`Failure`], and the device goes on.

mod library_main;
mod region;
mod sampling;
pub mod stdio;
mod stopwatch;
mod trampoline;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use offsim_domain::intel::Names;
use offsim_domain::wire::{
    Failure, Forwarded, Greeting, RUN_FUNCTION, Reply, ReplyWriter, Request, VarReader, Words,
};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_ports::{RunFunction, SinkPort};

pub use region::{Region, Variable};
pub use sampling::Sampling;
pub use stopwatch::Stopwatch;
pub use trampoline::call_with_words;

/// What the host may name on this sink.
#[derive(Debug, Default)]
pub struct Tables {
    /// The entries that list their own variables.
    pub entries: Names,
    /// The functions whose pointers may move.
    pub functions: Names,
    /// The variables that are paired with the host's.
    pub statics: Names,
}

/// The kernels of a front end. It implements the conventions that its host side uses.
pub trait Kernels: Sync {
    /// Learns who this sink is, before any offload.
    ///
    /// # Safety
    /// The greeting comes from the front end's own host side.
    unsafe fn greet(&self, greeting: Greeting) {
        let _ = greeting;
    }

    /// The tables as they are now.
    fn tables(&self) -> Arc<Tables> {
        Arc::default()
    }

    /// What to switch on while kernels run.
    fn sampling(&self) -> Option<&Sampling> {
        None
    }

    /// Runs a C function of machine words, usually with [`call_with_words`].
    ///
    /// # Safety
    /// The call was made by the front end's own host side.
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        Err(Failure::Refused(format!("this sink has no C kernel at {}", call.function)))
    }

    /// Runs an entry, which scatters its parameters from `vars`, runs its kernel on `stopwatch`,
    /// and gathers its results in `reply`.
    ///
    /// # Safety
    /// The call was made by the front end's own host side.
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

    /// Runs the entry at an address from the [tables](Self::tables).
    ///
    /// # Safety
    /// The call was made by the front end's own host side.
    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        let _ = region;
        Err(Failure::Refused(format!("this sink cannot run the entry at {entry:#x}")))
    }
}

/// Runs the host's calls until the host stops this process.
pub fn serve(port: impl SinkPort, kernels: &impl Kernels) -> ! {
    // SAFETY: requests come from the host that started this sink, through an `unsafe` call that
    // vouches for them.
    let body = |request: &[u8], reply: &mut [u8]| unsafe { answer(kernels, request, reply) };
    port.serve(&[RunFunction { name: RUN_FUNCTION, body: &body }])
}

/// Runs one request, and returns the length of its reply.
///
/// # Safety
/// `request` was made by the host side of `kernels`, and the addresses in it are this process's.
#[inline]
pub unsafe fn answer(kernels: &impl Kernels, request: &[u8], room: &mut [u8]) -> usize {
    let mut reply = Reply::new(room);
    // SAFETY: the conditions are the caller's.
    let run = || unsafe { dispatch(kernels, Request::read(request)?, &mut reply) };
    // A failed call's results are dropped, so nobody sees what a panic left half done.
    let outcome = catch_unwind(AssertUnwindSafe(run));
    reply.finish(outcome.unwrap_or_else(|panic| Err(Failure::Panicked(message_of(&*panic)))))
}

/// # Safety
/// As for [`answer`].
#[inline]
unsafe fn dispatch(
    kernels: &impl Kernels,
    request: Request<'_>,
    reply: &mut Reply<'_>,
) -> Result<(), Failure> {
    // SAFETY: the conditions are the caller's.
    unsafe {
        match request {
            Request::Words(call) => kernels.run_words(call),
            Request::Vars { entry, mut vars, is_timed } => {
                measured(kernels, is_timed, reply, |mut reply, stopwatch| {
                    kernels.run_entry(entry, &mut vars, &mut reply, stopwatch)
                })
            }
            Request::Entry { name, vars, is_timed } => {
                let tables = kernels.tables();
                let entry = tables.entries.address(name).ok_or_else(|| {
                    let name = String::from_utf8_lossy(name);
                    Failure::Refused(format!("the sink has no entry `{name}`"))
                })?;
                measured(kernels, is_timed, reply, |reply, stopwatch| {
                    let mut region = Region::new(vars, reply, &tables.functions, stopwatch);
                    kernels.run_region(entry, &mut region)
                })
            }
            Request::Forwarded(Forwarded { request, reply }) => {
                answer(kernels, &*bytes(request), &mut *bytes(reply));
                Ok(())
            }
            Request::Greeting(greeting) => {
                kernels.greet(greeting);
                Ok(reply.results().result(&u64::from(std::process::id()).to_ne_bytes())?)
            }
            Request::Statics(mut names) => {
                let (tables, mut reply) = (kernels.tables(), reply.results());
                let address = |name| tables.statics.address(name).unwrap_or(0).to_ne_bytes();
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
