//! The part of offsim that runs on a device.
//!
//! [`serve`] reads each request, hands it to the front end's [`Kernels`], and writes the reply.
//! The host has already put the data in place, so the sink keeps no state. A malformed request
//! and a kernel's panic both go back to the host as a [`Failure`], and the device goes on.

mod stopwatch;
mod trampoline;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use offsim_domain::wire::{
    Failure, Forwarded, RUN_FUNCTION, ReplyWriter, Request, VarReader, Words,
};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_ports::{RunFunction, SinkPort};

pub use stopwatch::Stopwatch;
pub use trampoline::call_with_words;

/// The kernels of a front end. It implements the convention that its host side uses.
pub trait Kernels: Sync {
    /// Runs a C function of machine words, usually with [`call_with_words`].
    ///
    /// # Safety
    /// The call was made by the front end's own host side.
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        Err(Failure::Refused(format!("this sink has no C kernel at {}", call.function)))
    }

    /// Runs an entry, which scatters its variables from `vars` runs its kernel on `stopwatch`, and
    /// gathers its results in `reply`.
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
    let mut reply = ReplyWriter::new(room);
    // SAFETY: the conditions are the caller's.
    let run = || unsafe {
        match Request::read(request)? {
            Request::Words(call) => kernels.run_words(call),
            Request::Vars { entry, mut vars, is_timed } => {
                let mut stopwatch = Stopwatch::start(is_timed);
                kernels.run_entry(entry, &mut vars, &mut reply, &mut stopwatch)?;
                Ok(stopwatch.stop().map_or(Ok(()), |times| reply.times(times))?)
            }
            Request::Forwarded(Forwarded { request, reply }) => {
                answer(kernels, &*bytes(request), &mut *bytes(reply));
                Ok(())
            }
        }
    };
    // A failed call's results are dropped, so nobody sees what a panic left half done.
    let outcome = catch_unwind(AssertUnwindSafe(run));
    reply.finish(outcome.unwrap_or_else(|panic| Err(Failure::Panicked(message_of(&*panic)))))
}

fn bytes(span: Span<DeviceAddr>) -> *mut [u8] {
    let start = std::ptr::with_exposed_provenance_mut(span.start().get() as usize);
    std::ptr::slice_from_raw_parts_mut(start, span.len().as_usize())
}

fn message_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a value that is no text").to_owned()
}
