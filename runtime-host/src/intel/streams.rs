//! The streams that a program knows by their handles.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use offsim_linux::sync::Mutex;
use offsim_ports::CoiPort;

use crate::error::StreamId;
use crate::{Device, Error, Stream};

/// The streams that a program knows by their handles.
pub struct Streams<P: CoiPort>(Mutex<Handles<P>>);

struct Handles<P: CoiPort> {
    living: BTreeMap<StreamId, Arc<Stream<P>>>,
    newest: i64,
}

impl<P: CoiPort> Streams<P> {
    /// Makes a stream whose kernels run on `cpus` of the device's threads, or else on any.
    pub fn create(&self, device: &Arc<Device<P>>, cpus: Option<u32>) -> Result<StreamId, Error> {
        let stream = Arc::new(Stream::new(device, cpus)?);
        let mut handles = self.0.lock();
        handles.newest += 1;
        let id = StreamId(handles.newest);
        handles.living.insert(id, stream);
        Ok(id)
    }

    /// Ends a stream, after [waiting](Self::wait) for it.
    pub fn destroy(&self, id: StreamId) -> Result<(), Error> {
        let stream = self.0.lock().living.remove(&id);
        stream.ok_or(Error::NoSuchStream(id))?.drain()
    }

    /// The number of the device that a stream is on.
    pub fn device_of(&self, id: StreamId) -> Result<u32, Error> {
        Ok(self.get(id)?.device().index())
    }

    /// Whether every offload on a stream is over.
    pub fn is_idle(&self, id: StreamId) -> Result<bool, Error> {
        Ok(self.get(id)?.is_idle())
    }

    /// Whether every offload is over on the streams of one device, or of all devices.
    pub fn are_idle(&self, device: Option<u32>) -> bool {
        self.of(device).iter().all(|stream| stream.is_idle())
    }

    /// Waits for a stream's offloads, and gives the first failure since the last such wait.
    pub fn wait(&self, id: StreamId) -> Result<(), Error> {
        self.get(id)?.drain()
    }

    /// Waits for the streams of one device, or of all devices, and gives the first failure.
    pub fn wait_for_all(&self, device: Option<u32>) -> Result<(), Error> {
        self.of(device).iter().map(|stream| stream.drain()).fold(Ok(()), Result::and)
    }

    pub(super) fn get(&self, id: StreamId) -> Result<Arc<Stream<P>>, Error> {
        self.0.lock().living.get(&id).cloned().ok_or(Error::NoSuchStream(id))
    }

    fn of(&self, device: Option<u32>) -> Vec<Arc<Stream<P>>> {
        let is_meant =
            |stream: &&Arc<Stream<P>>| device.is_none_or(|at| at == stream.device().index());
        self.0.lock().living.values().filter(is_meant).cloned().collect()
    }

    /// Destroys all streams. Dropping one waits for its offloads, so that is done without the lock.
    pub(super) fn clear(&self) {
        let streams = std::mem::take(&mut self.0.lock().living);
        drop(streams);
    }
}

impl<P: CoiPort> Default for Streams<P> {
    fn default() -> Self {
        Self(Mutex::new(Handles { living: BTreeMap::new(), newest: 0 }))
    }
}

impl<P: CoiPort> fmt::Debug for Streams<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(&self.0.lock().living).finish()
    }
}
