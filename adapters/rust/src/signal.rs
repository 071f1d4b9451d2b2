//! The completion of a queued offload.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{Pod, pod_read_unaligned};
use offsim_domain::{HostAddr, Span};
use offsim_runtime_host::Outcome;

use crate::{Error, Stream};

/// The completion of an offload whose kernel returns `R`. Any thread may wait for it, any number
/// of times, even after its scope has ended. Dropping it does not stop the offload.
#[derive(Clone, Debug)]
pub struct Signal<R> {
    offload: Unfinished,
    result: PhantomData<R>,
}

/// An offload, whatever its kernel returns.
#[derive(Clone, Debug)]
pub(crate) struct Unfinished {
    completion: offsim_runtime_host::Signal,
    record: Arc<Record>,
}

#[derive(Debug)]
struct Record {
    /// The bytes of the kernel's value. The stream's thread writes them before the signal fires.
    result: Box<[UnsafeCell<u8>]>,
    place: &'static Location<'static>,
    /// The user has been given the outcome, or has asked for it in a callback.
    is_reported: AtomicBool,
}

// SAFETY: only the stream's thread writes `result`, before the signal fires. It is read only
// through `value`, whose callers have seen the signal fire, so no read races with that write.
unsafe impl Sync for Record {}

impl Record {
    fn check(&self, outcome: &Outcome) -> Result<(), Error> {
        outcome.as_ref().map(drop).map_err(|error| Error::from(error).in_offload(self.place))
    }

    /// # Safety
    /// `outcome` must come from this offload's signal, which proves that the offload is over.
    unsafe fn value<R: Pod>(&self, outcome: &Outcome) -> Result<R, Error> {
        self.check(outcome)?;
        // SAFETY: the offload is over, so nothing writes the bytes any more.
        Ok(pod_read_unaligned(unsafe { &*(std::ptr::from_ref(&*self.result) as *const [u8]) }))
    }
}

impl<R: Pod + Send> Signal<R> {
    /// `queue` is given the memory for the result, and queues the offload. It also returns the
    /// number of bytes sent that are not the user's traffic.
    pub(crate) fn new(
        stream: &Stream,
        place: &'static Location<'static>,
        queue: impl FnOnce(Span<HostAddr>) -> Result<(offsim_runtime_host::Signal, u64), Error>,
    ) -> Result<Self, Error> {
        let result = (0..size_of::<R>()).map(|_| UnsafeCell::new(0)).collect();
        let record = Arc::new(Record { result, place, is_reported: AtomicBool::new(false) });
        let (completion, overhead) =
            queue(Span::of(&*record.result)).map_err(|error| error.in_offload(place))?;
        let counters = Arc::clone(&stream.device.counters);
        completion.on_end(move |outcome| {
            if let Ok(moved) = outcome {
                counters.add(*moved, overhead);
            }
        });
        Ok(Self { offload: Unfinished { completion, record }, result: PhantomData })
    }

    pub(crate) fn unfinished(&self) -> Unfinished {
        self.offload.clone()
    }

    /// Whether the offload is over.
    pub fn is_done(&self) -> bool {
        self.offload.completion.poll().is_some()
    }

    /// Waits until the offload is over, and returns its kernel's value.
    pub fn wait(&self) -> Result<R, Error> {
        let Unfinished { completion, record } = &self.offload;
        record.is_reported.store(true, Relaxed);
        // SAFETY: the outcome comes from `completion`, the signal of this record's own offload.
        unsafe { record.value(&completion.wait()) }
    }

    /// Gives `callback` the outcome once the offload is over, before any wait for it returns.
    ///
    /// The callback runs on the stream's thread, or at once if the offload is over already. It
    /// holds up the stream, so it must not wait for this offload, or for a later one on that
    /// stream. If it panics there, the scope passes the panic on.
    pub fn on_completion(&self, callback: impl FnOnce(Result<R, Error>) + Send + 'static) {
        let record = Arc::clone(&self.offload.record);
        record.is_reported.store(true, Relaxed);
        self.offload.completion.on_completion(move |outcome| {
            // SAFETY: the outcome comes from `completion`, the signal of this record's own offload.
            callback(unsafe { record.value(outcome) });
        });
        if self.is_done() {
            self.offload.pass_on_panic();
        }
    }
}

impl Unfinished {
    /// Waits for the offload, and returns its failure unless the user has been given that already.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        let outcome = self.completion.wait();
        if self.record.is_reported.load(Relaxed) { Ok(()) } else { self.record.check(&outcome) }
    }

    /// Whether the scope still has to wait for this offload, or to report its failure or its panic.
    pub(crate) fn is_needed(&self) -> bool {
        self.completion.poll().is_none() || self.finish().is_err() || self.completion.has_panic()
    }

    /// Resumes a callback's panic, if there was one.
    pub(crate) fn pass_on_panic(&self) {
        self.completion.pass_on_panic();
    }
}
