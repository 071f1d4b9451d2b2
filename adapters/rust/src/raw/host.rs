//! Offloading and waiting, with signals and streams known by their tags and handles.

use std::panic::Location;
use std::sync::Arc;

use offsim_backend::Port;
use offsim_domain::HostAddr;
use offsim_liboffload_shared::descriptors::Descriptors;
use offsim_ports::CoiError;
use offsim_runtime_host::Error as RuntimeError;
use offsim_runtime_host::intel::describe_variables;
use offsim_runtime_host::intel::{self, Lease};

use super::{Offload, Status, StreamHandle, VarDesc};
use crate::{Error, Runtime, Traffic};

/// A [`Runtime`], with the interface that a compiler's generated code uses. It has the same
/// devices.
///
/// A thread's kernels run in the order in which it offloads them, signalled or not. So do the
/// transfers that run their entry. Other transfers, and offloads on streams, run beside them.
#[derive(Clone, Copy, Debug)]
pub struct Host<'a>(&'a Runtime);

impl Runtime {
    /// The lower level, which takes a compiler's variable descriptors.
    pub fn raw(&self) -> Host<'_> {
        Host(self)
    }
}

impl<'a> Host<'a> {
    pub(super) fn inner(self) -> &'a intel::Host<Port> {
        &self.0.shared.host
    }

    /// Offloads, or queues the offload if it has a signal or a stream. If the host refuses it,
    /// nothing has moved or changed. If the device refuses it, nothing has come back.
    ///
    /// A queued offload takes the values that go in by value now, and its `alloc_if` and `free_if`
    /// take effect now. An offload that must bring back a `preallocated` address is waited for.
    ///
    /// # Safety
    /// Each pointer in `vars` must be null or point at what its kind and flags say. The memory that
    /// they name must stay valid for its direction until the offload is over, and the entry must be
    /// sound to run on it. None of that memory may belong to a [`Resident`](crate::Resident), and
    /// none that came from the global allocator may be freed while it still has a copy on a device.
    #[inline]
    #[track_caller]
    pub unsafe fn offload(self, offload: &Offload<'_>, vars: &[VarDesc]) -> Result<Status, Error> {
        let place = Location::caller();
        let on_host = Status { device: None, traffic: Traffic::default() };
        let run = || {
            let Some(lease) = self.acquire(offload)? else { return Ok(on_host) };
            let device = lease.device();
            // SAFETY: our caller has promised that each pointer is what its kind and flags say,
            // until after this call.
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
                .then(|| Arc::new(describe_variables(place.into(), &vars, name)));
            // SAFETY: our caller keeps the memory that the descriptors name valid until the offload
            // is over, and has promised that the entry is sound to run on it.
            let outcome =
                unsafe { self.inner().offload(operation.as_ref(), lease, &offload.inner, &vars) };
            let started = match outcome {
                Err(RuntimeError::Port { cause: CoiError::OutOfMemory { .. }, .. })
                    if offload.is_optional =>
                {
                    return Ok(on_host);
                }
                outcome => outcome?,
            };
            self.0.shared.counters[device as usize].add(started.traffic, 0);
            Ok(Status { device: Some(device), traffic: Traffic::of(started.traffic) })
        };
        run().map_err(|error: RuntimeError| {
            let name = error.item().and_then(|item| offload.names.get(item));
            Error::from(&error).in_argument(error.item()).named(name.copied()).in_offload(place)
        })
    }

    #[inline]
    fn acquire(self, offload: &Offload<'_>) -> Result<Option<Lease>, RuntimeError> {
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
    /// wait for it returns. The callback runs on one of the runtime's threads, or at once if the
    /// offload is over, and must not wait for that offload or a later one.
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

    fn select(self, device: Option<i32>) -> Result<Option<u32>, RuntimeError> {
        device.map(|number| self.inner().select(number)).transpose()
    }
}
