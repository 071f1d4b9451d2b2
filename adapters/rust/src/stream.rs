//! Queues of offloads.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::Pod;
use offsim_backend::Port;
use offsim_linux::sync::Mutex;
use offsim_runtime_host::{Error as RuntimeError, Outcome, Signal as Completion};

use crate::kernel::{Launch, launch};
use crate::pending::Pending;
use crate::uses::{Access, StreamNumber, Turn};
use crate::value::Returns;
use crate::{Arguments, Device, Error, ErrorKind, Event, IntoArguments, Signal};

/// A queue of offloads on one device, which run in order while the host goes on. Different streams
/// run side by side.
///
/// An offload that borrows the host's memory is queued through a [`Scope`](crate::Scope). Clones
/// refer to the same stream, and dropping the last one waits for its offloads.
#[derive(Clone, Debug)]
pub struct Stream {
    shared: Arc<Shared>,
    device: Device,
}

#[derive(Debug)]
struct Shared {
    queue: offsim_runtime_host::Stream<Port>,
    number: StreamNumber,
    /// The number of offloads and copies that have been queued.
    count: AtomicU64,
    /// The offloads that belong to no scope.
    offloads: Mutex<Pending<()>>,
}

impl Device {
    /// Makes a stream whose kernels may use any of the device's hardware threads.
    pub fn stream(&self) -> Result<Stream, Error> {
        Stream::new(self, None)
    }

    /// Makes a stream whose kernels, and the threads that they start, are confined to `count` of
    /// the device's hardware threads. The stream gets the threads that the fewest other streams
    /// use. A thread pool that such a kernel starts stays confined, even for later kernels on other
    /// streams. This fails if the backend [cannot confine
    /// streams](crate::Capabilities::confined_streams).
    pub fn stream_on_threads(&self, count: u32) -> Result<Stream, Error> {
        if !self.capabilities.confined_streams {
            let cause = "the backend cannot confine a stream to some of the device's threads";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Stream::new(self, Some(count))
    }
}

impl Stream {
    fn new(device: &Device, cpus: Option<u32>) -> Result<Self, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let queue = offsim_runtime_host::Stream::new(&device.inner, cpus)?;
        let number = StreamNumber(COUNT.fetch_add(1, Relaxed));
        let (count, offloads) = (AtomicU64::new(0), Mutex::default());
        let shared = Arc::new(Shared { queue, number, count, offloads });
        Ok(Self { shared, device: device.clone() })
    }

    /// The device on which its offloads run.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether every offload that was queued so far is over.
    pub fn is_idle(&self) -> bool {
        self.shared.queue.is_idle()
    }

    /// Queues an offload that borrows none of the host's memory, and so needs no scope. Its
    /// arguments are values, buffers and residents. In other respects it works like
    /// [`Scope::offload`](crate::Scope::offload).
    ///
    /// ```
    /// let device = offsim::Runtime::new()?.device(0)?;
    /// let (stream, mut values) = (device.stream()?, device.buffer_from(&[1, 2, 3])?);
    /// stream.offload((&mut values,), |values| values.reverse())?;
    /// let first = stream.offload((&values,), |values| values[0])?;
    /// assert_eq!(first.wait()?, 3);
    /// # Ok::<(), offsim::Error>(())
    /// ```
    ///
    /// Nothing would keep a slice alive for the offload, so that does not compile:
    ///
    /// ```compile_fail,E0597
    /// # let stream = offsim::Runtime::new().unwrap().device(0).unwrap().stream().unwrap();
    /// let values = vec![1, 2];
    /// stream.offload((offsim::input(&values),), |_| ());
    /// ```
    #[track_caller]
    pub fn offload<A: Arguments<Borrowed: 'static>, R: 'static>(
        &self,
        arguments: impl IntoArguments<A, Call: Returns<R, impl Sized>>,
        kernel: A::Kernel<R>,
    ) -> Result<Signal<R>, Error> {
        // SAFETY: the arguments borrow nothing of the host's that could end.
        let signal = unsafe { self.launch(Location::caller(), launch(arguments, kernel)) }?;
        Ok(self.add(signal))
    }

    /// Waits for all that was queued so far. Of the offloads that belong to no scope, it returns the
    /// first failure that neither a signal nor an earlier wait has reported.
    pub fn wait(&self) -> Result<(), Error> {
        self.device.inner.check_owner()?;
        let offloads = std::mem::take(&mut *self.shared.offloads.lock());
        self.record()?.wait();
        offloads.pass_on_panic();
        offloads.finish()
    }

    /// Makes an event that happens once all that was queued so far is over.
    pub fn record(&self) -> Result<Event, Error> {
        Event::record(&self.shared.queue)
    }

    /// Makes the work that is queued from now on wait for `event`, which may be that of any stream
    /// on any device. The host goes on.
    pub fn wait_for(&self, event: &Event) -> Result<(), Error> {
        Ok(self.shared.queue.follow(&event.completion)?)
    }

    /// Has [`wait`](Self::wait) report an offload's failure.
    pub(crate) fn add<R: 'static>(&self, signal: Signal<R>) -> Signal<R> {
        self.shared.offloads.lock().push(signal.unfinished(), ());
        signal
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// `A::Borrowed` must outlive the offload.
    pub(crate) unsafe fn launch<A: Arguments, R: 'static, E: Pod>(
        &self,
        place: &'static Location<'static>,
        launch: Launch<A, R, E>,
    ) -> Result<Signal<R>, Error> {
        let Device { inner, counters, .. } = &self.device;
        Signal::new(place, (size_of::<E>(), launch.decode), |result| {
            let queued = launch.describe(inner, place, result, |operation, entry, vars| {
                // SAFETY: `describe` pairs these variables with the entry for their types. The
                // host's arrays and the result's memory outlive the offload, and the uses that
                // conflict with it come before it or after it.
                self.in_order(&vars.accesses, |queue| unsafe {
                    queue.offload(operation, Some(entry), &vars.list)
                })
            });
            let ((completion, overhead), counters) = (queued?, Arc::clone(counters));
            let count = move |outcome: &Outcome| {
                if let Ok(moved) = outcome {
                    counters.add(*moved, overhead);
                }
            };
            Ok((completion, count))
        })
    }

    /// Lets `push` queue a job, which comes after the earlier uses that conflict with its
    /// `accesses`, and before the later ones.
    pub(crate) fn in_order(
        &self,
        accesses: &[Access<'_>],
        push: impl FnOnce(&offsim_runtime_host::Stream<Port>) -> Result<Completion, RuntimeError>,
    ) -> Result<Completion, RuntimeError> {
        let Shared { queue, number, count, .. } = &*self.shared;
        self.device.inner.check_owner()?;
        accesses.iter().try_for_each(|access| access.follow(queue, *number))?;
        let before = count.load(Acquire);
        let completion = push(queue)?;
        let turn = Turn { stream: *number, before, after: count.fetch_add(1, Release) + 1 };
        for access in accesses {
            access.record(turn, &completion);
        }
        Ok(completion)
    }
}
