//! Points in a stream's work.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use offsim_backend::Port;
use offsim_runtime_host::{Signal, Stream};

use crate::Error;

/// A point in a stream's work, from [`Stream::record`](crate::Stream::record). It happens once the
/// work before it is over, whether that succeeded or not. An event is also a [`Future`].
///
/// ```
/// let device = offsim::Runtime::new()?.device(0)?;
/// let (first, second) = (device.stream()?, device.stream()?);
/// let start = first.record()?;
/// first.offload((), || println!("one"))?;
/// second.wait_for(&first.record()?)?;
/// second.offload((), || println!("two"))?;
/// println!("both took {:?}", second.record()?.duration_since(&start));
/// # Ok::<(), offsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) completion: Signal,
    /// The stream's thread sets this before the signal fires.
    time: Arc<OnceLock<Instant>>,
}

impl Event {
    pub(crate) fn record(stream: &Stream<Port>) -> Result<Self, Error> {
        let time = Arc::new(OnceLock::new());
        let noted = Arc::clone(&time);
        Ok(Self { completion: stream.mark(move || _ = noted.set(Instant::now()))?, time })
    }

    /// Whether the event has happened.
    pub fn is_done(&self) -> bool {
        self.completion.poll().is_some()
    }

    /// Waits until the event has happened.
    pub fn wait(&self) {
        // A mark does no work, so it cannot fail.
        let _ = self.completion.wait();
    }

    /// Waits for both events, and returns the time from `earlier` to this one, or zero if this one
    /// happened first. They may be on any streams, since the clock is the host's.
    pub fn duration_since(&self, earlier: &Self) -> Duration {
        self.time().saturating_duration_since(earlier.time())
    }

    fn time(&self) -> Instant {
        self.wait();
        *self.time.wait()
    }
}

impl Future for Event {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.completion.poll_or_wake(context.waker()).map(drop)
    }
}
