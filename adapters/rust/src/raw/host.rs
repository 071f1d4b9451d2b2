//! Offloading and waiting, with signals and streams known by their tags and handles.

use std::panic::Location;

use offsim_domain::HostAddr;
use offsim_liboffload_shared::backend::Backend;
use offsim_liboffload_shared::descriptors::Descriptors;
use offsim_ports::CoiError;
use offsim_runtime_host::Error as EngineError;
use offsim_runtime_host::intel::describe_variables;
use offsim_runtime_host::intel::{self, Lease, StreamId};

use super::{Offload, Status, VarDesc};
use crate::{Error, Runtime, Traffic};

/// A [`Runtime`], as a compiler's code uses it. Its devices are the same.
///
/// A thread's kernels run in the order in which it offloads them, signalled or not. So do the
/// transfers that run their entry. Other transfers, and offloads on streams, run beside them.
#[derive(Clone, Copy, Debug)]
pub struct Host<'a>(pub(crate) &'a Runtime);

/// The handle of a stream. It stays a handle after the stream is destroyed, and is then refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamHandle(pub(super) StreamId);

impl<'a> Host<'a> {
    pub(super) fn inner(self) -> &'a intel::Host<Backend> {
        &self.0.shared.host
    }

    /// Offloads, or queues the offload if it has a signal or a stream. If the host refuses it,
    /// nothing has moved or changed. If the device does, nothing has come back.
    ///
    /// A queued offload takes the values that go in by value now, and its `alloc_if` and `free_if`
    /// take effect now. One with a `preallocated` address to bring back is waited for.
    ///
    /// # Safety
    /// Each pointer in `vars` is null or points at what its kind and flags say, and the memory that
    /// they name is valid for its direction until the offload is over. The entry is sound to run
    /// on them. None of that memory is a [`Resident`](crate::Resident)'s, and none that the global
    /// allocator gave is freed while it still has a copy.
    #[inline]
    #[track_caller]
    pub unsafe fn offload(self, offload: &Offload<'_>, vars: &[VarDesc]) -> Result<Status, Error> {
        let place = Location::caller();
        let on_host = Status { device: None, traffic: Traffic::default() };
        let run = || {
            let Some(lease) = self.acquire(offload)? else { return Ok(on_host) };
            let device = lease.device();
            // SAFETY: the conditions are the caller's.
            let vars = unsafe { Descriptors::new(vars) };
            let name = |at| {
                Some(
                    offload
                        .names
                        .get(at)
                        .map_or_else(|| format!("variable {at}"), |it: &&str| (*it).into()),
                )
            };
            let operation = self
                .inner()
                .is_observed()
                .then(|| std::sync::Arc::new(describe_variables(place.into(), &vars, name)));
            // SAFETY: as above.
            let outcome =
                unsafe { self.inner().offload(operation.as_ref(), lease, &offload.inner, &vars) };
            let started = match outcome {
                Err(EngineError::Port { cause: CoiError::OutOfMemory { .. }, .. })
                    if offload.is_optional =>
                {
                    return Ok(on_host);
                }
                outcome => outcome?,
            };
            self.0.shared.counters[device as usize].add(started.traffic, 0);
            Ok(Status { device: Some(device), traffic: Traffic::of(started.traffic) })
        };
        run().map_err(|error: EngineError| {
            let name = error.item().and_then(|item| offload.names.get(item));
            Error::from(&error).in_argument(error.item()).named(name.copied()).in_offload(place)
        })
    }

    #[inline]
    fn acquire(self, offload: &Offload<'_>) -> Result<Option<Lease>, EngineError> {
        let host = self.inner();
        let device = match offload.inner.stream {
            Some(stream) => host.streams().device_of(stream),
            None => host.select(offload.device),
        };
        match device.and_then(|device| host.acquire(device, offload.is_optional)) {
            Err(error) if offload.is_optional && error.means_unavailable() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn signal<T>(self, device: i32, tag: *const T) -> Result<offsim_runtime_host::Signal, Error> {
        let signal = |device| self.inner().signal(device, HostAddr::of(tag));
        Ok(self.inner().select(device).and_then(signal)?)
    }

    /// Waits for the last offload on a device that had this tag, and gives its outcome. It may be
    /// waited for again.
    pub fn wait<T>(self, device: i32, tag: *const T) -> Result<(), Error> {
        Ok(self.signal(device, tag)?.wait().map(drop)?)
    }

    /// Whether the last offload on a device that had this tag is over.
    pub fn is_signaled<T>(self, device: i32, tag: *const T) -> Result<bool, Error> {
        Ok(self.signal(device, tag)?.poll().is_some())
    }

    /// Gives `callback` the outcome of the last offload on a device that had this tag, before any
    /// wait for it returns. It runs on a thread of the runtime's, or at once if the offload is over,
    /// and must not wait for that offload or a later one.
    pub fn on_completion<T>(
        self,
        device: i32,
        tag: *const T,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        let signal = self.signal(device, tag)?;
        signal.on_completion(|outcome| callback(outcome.as_ref().map(drop).map_err(Error::from)));
        Ok(())
    }

    /// Makes a stream whose kernels run on `threads` of a device's hardware threads, or else on any.
    pub fn create_stream(self, device: i32, threads: Option<u32>) -> Result<StreamHandle, Error> {
        let host = self.inner();
        Ok(StreamHandle(host.streams().create(host.device(host.select(device)?)?, threads)?))
    }

    /// Ends a stream, after [waiting](Self::wait_for_stream) for it.
    pub fn destroy_stream(self, stream: StreamHandle) -> Result<(), Error> {
        Ok(self.inner().streams().destroy(stream.0)?)
    }

    /// Waits for a stream's offloads, and gives the first failure since the last such wait.
    pub fn wait_for_stream(self, stream: StreamHandle) -> Result<(), Error> {
        Ok(self.inner().streams().wait(stream.0)?)
    }

    /// Whether every offload on a stream is over.
    pub fn stream_is_idle(self, stream: StreamHandle) -> Result<bool, Error> {
        Ok(self.inner().streams().is_idle(stream.0)?)
    }

    /// Waits for every stream of one device, or of all, and gives the first failure.
    pub fn wait_for_streams(self, device: Option<i32>) -> Result<(), Error> {
        Ok(self.inner().streams().wait_for_all(self.select(device)?)?)
    }

    /// Whether every offload on every stream of one device, or of all, is over.
    pub fn streams_are_idle(self, device: Option<i32>) -> Result<bool, Error> {
        Ok(self.inner().streams().are_idle(self.select(device)?))
    }

    fn select(self, device: Option<i32>) -> Result<Option<u32>, EngineError> {
        device.map(|number| self.inner().select(number)).transpose()
    }
}
