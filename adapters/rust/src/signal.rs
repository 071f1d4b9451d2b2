//! The completion of a queued offload.

use std::cell::UnsafeCell;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use offsim_domain::{HostAddr, Span};
use offsim_runtime_host::Outcome;

use crate::Error;

/// The completion of an offload whose kernel returns `R`. Any thread may wait for it, any number
/// of times, even after its scope has ended. Dropping it does not stop the offload.
///
/// A signal is also a [`Future`], which works on any executor. The offload runs whether or not its
/// signal is polled.
///
/// ```
/// # use offsim::{Buffer, Error, Stream};
/// async fn sum(stream: &Stream, values: &Buffer<f64>) -> Result<f64, Error> {
///     stream.offload((values,), |values| values.iter().sum())?.await
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Signal<R> {
    offload: Unfinished,
    decode: fn(&[u8]) -> R,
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
    unsafe fn value<R>(&self, outcome: &Outcome, decode: fn(&[u8]) -> R) -> Result<R, Error> {
        self.check(outcome)?;
        // SAFETY: the offload is over, so nothing writes the bytes any more.
        Ok(decode(unsafe { &*(std::ptr::from_ref(&*self.result) as *const [u8]) }))
    }
}

impl<R: 'static> Signal<R> {
    /// `queue` is given `size` bytes for the result, which last until the offload is over, and
    /// queues the offload. It also returns what is to be done at the end.
    pub(crate) fn new<F: FnOnce(&Outcome) + Send + 'static>(
        place: &'static Location<'static>,
        (size, decode): (usize, fn(&[u8]) -> R),
        queue: impl FnOnce(Span<HostAddr>) -> Result<(offsim_runtime_host::Signal, F), Error>,
    ) -> Result<Self, Error> {
        let result = (0..size).map(|_| UnsafeCell::new(0)).collect();
        let record = Arc::new(Record { result, place, is_reported: AtomicBool::new(false) });
        let (completion, conclude) =
            queue(Span::of(&*record.result)).map_err(|error| error.in_offload(place))?;
        // The offload writes its result even if every handle to it is gone.
        let kept = Arc::clone(&record);
        completion.on_end(move |outcome| {
            conclude(outcome);
            drop(kept);
        });
        Ok(Self { offload: Unfinished { completion, record }, decode })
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
        unsafe { record.value(&completion.wait(), self.decode) }
    }

    /// Gives `callback` the outcome once the offload is over, before any wait for it returns.
    ///
    /// The callback runs on the stream's thread, or at once if the offload is over already. It
    /// holds up the stream, so it must not wait for this offload, or for a later one on that
    /// stream. A blocking use of a buffer or a resident waits for the queued ones that conflict with
    /// it. If the callback panics on the stream's thread, its scope or
    /// [`Stream::wait`](crate::Stream::wait) passes the panic on.
    pub fn on_completion(&self, callback: impl FnOnce(Result<R, Error>) + Send + 'static) {
        let (record, decode) = (Arc::clone(&self.offload.record), self.decode);
        record.is_reported.store(true, Relaxed);
        self.offload.completion.on_completion(move |outcome| {
            // SAFETY: the outcome comes from `completion`, the signal of this record's own offload.
            callback(unsafe { record.value(outcome, decode) });
        });
        if self.is_done() {
            self.offload.pass_on_panic();
        }
    }
}

impl<R> Future for Signal<R> {
    type Output = Result<R, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Unfinished { completion, record } = &self.offload;
        completion.poll_or_wake(context.waker()).map(|outcome| {
            record.is_reported.store(true, Relaxed);
            // SAFETY: the outcome comes from `completion`, the signal of this record's own offload.
            unsafe { record.value(&outcome, self.decode) }
        })
    }
}

impl Unfinished {
    /// Waits for the offload, and returns its failure unless the user has been given that already.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        let outcome = self.completion.wait();
        if self.record.is_reported.load(Relaxed) { Ok(()) } else { self.record.check(&outcome) }
    }

    /// Whether this offload is still to be waited for, or its failure or its panic to be reported.
    pub(crate) fn is_needed(&self) -> bool {
        self.completion.poll().is_none() || self.finish().is_err() || self.completion.has_panic()
    }

    /// Resumes a callback's panic, if there was one.
    pub(crate) fn pass_on_panic(&self) {
        self.completion.pass_on_panic();
    }
}
