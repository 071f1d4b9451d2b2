//! Queues of offloads.

use std::sync::Arc;

use offsim_liboffload_shared::backend::Backend;

use crate::{Device, Error};

/// A queue of offloads on one device, which run in order while the host goes on. Different streams
/// run side by side.
///
/// Offloads are queued through a [`Scope`](crate::Scope). Clones name the same stream.
#[derive(Clone, Debug)]
pub struct Stream {
    pub(crate) queue: Arc<offsim_runtime_host::Stream<Backend>>,
    pub(crate) device: Device,
}

impl Stream {
    pub(crate) fn new(device: &Device, cpus: Option<u32>) -> Result<Self, Error> {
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
