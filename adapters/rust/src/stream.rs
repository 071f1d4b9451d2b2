//! Queues of offloads.

use std::sync::Arc;

use offsim_backend::Port;

use crate::{Device, Error, ErrorKind};

/// A queue of offloads on one device, which run in order while the host goes on. Different streams
/// run side by side.
///
/// Offloads are queued through a [`Scope`](crate::Scope). Clones refer to the same stream.
#[derive(Clone, Debug)]
pub struct Stream {
    pub(crate) queue: Arc<offsim_runtime_host::Stream<Port>>,
    pub(crate) device: Device,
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
        let queue = offsim_runtime_host::Stream::new(&device.inner, cpus)?;
        Ok(Self { queue: Arc::new(queue), device: device.clone() })
    }

    /// The device on which its offloads run.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether every offload that was queued so far is over.
    pub fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }
}
