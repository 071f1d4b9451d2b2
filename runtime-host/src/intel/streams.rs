//! The streams that a program knows by number.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use offsim_ports::CoiPort;
use parking_lot::Mutex;

use super::Host;
use crate::{Error, Stream};

/// The handle of a stream. It is above zero, and no later stream gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub i64);

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) struct Streams<P: CoiPort>(Mutex<Handles<P>>);

struct Handles<P: CoiPort> {
    living: BTreeMap<StreamId, Arc<Stream<P>>>,
    newest: i64,
}

impl<P: CoiPort> Streams<P> {
    pub(super) fn get(&self, id: StreamId) -> Result<Arc<Stream<P>>, Error> {
        self.0.lock().living.get(&id).cloned().ok_or(Error::NoSuchStream(id))
    }

    /// Those of one device, or of all.
    fn of(&self, device: Option<u32>) -> Vec<Arc<Stream<P>>> {
        let is_meant =
            |stream: &&Arc<Stream<P>>| device.is_none_or(|at| at == stream.device().index());
        self.0.lock().living.values().filter(is_meant).cloned().collect()
    }

    /// Destroys them all, which waits for their offloads.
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

impl<P: CoiPort> Host<P> {
    /// Makes a stream whose kernels run on `cpus` of a device's threads, or else on any.
    pub fn create_stream(&self, device: u32, cpus: Option<u32>) -> Result<StreamId, Error> {
        let stream = Arc::new(Stream::new(self.device(device)?, cpus)?);
        let mut handles = self.streams.0.lock();
        handles.newest += 1;
        let id = StreamId(handles.newest);
        handles.living.insert(id, stream);
        Ok(id)
    }

    /// Ends a stream, after [waiting](Self::wait_for_stream) for it.
    pub fn destroy_stream(&self, id: StreamId) -> Result<(), Error> {
        let stream = self.streams.0.lock().living.remove(&id);
        stream.ok_or(Error::NoSuchStream(id))?.drain()
    }

    /// The device that a stream is on.
    pub fn device_of_stream(&self, id: StreamId) -> Result<u32, Error> {
        Ok(self.streams.get(id)?.device().index())
    }

    /// Whether every offload on a stream is over.
    pub fn stream_is_idle(&self, id: StreamId) -> Result<bool, Error> {
        Ok(self.streams.get(id)?.is_idle())
    }

    /// Whether every offload on every stream of one device, or of all, is over.
    pub fn streams_are_idle(&self, device: Option<u32>) -> bool {
        self.streams.of(device).iter().all(|stream| stream.is_idle())
    }

    /// Waits for a stream's offloads, and gives the first failure since the last such wait.
    pub fn wait_for_stream(&self, id: StreamId) -> Result<(), Error> {
        self.streams.get(id)?.drain()
    }

    /// Waits for every stream of one device, or of all, and gives the first failure.
    pub fn wait_for_streams(&self, device: Option<u32>) -> Result<(), Error> {
        self.streams.of(device).iter().map(|stream| stream.drain()).fold(Ok(()), Result::and)
    }
}
