//! The clauses of an offload that are not variables, and its status.

use offsim_domain::HostAddr;
use offsim_domain::intel::{Body, Rules};
use offsim_runtime_host::intel::{Clauses, StreamId};

use crate::Traffic;

/// The handle of a stream. Once the stream is destroyed, any use of the handle is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamHandle(pub(super) StreamId);

/// One `#pragma offload`, apart from its variables. By default it is mandatory, goes to the first
/// device, and is waited for.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Offload<'a> {
    pub(super) inner: Clauses<'a>,
    pub(super) device: i32,
    pub(super) is_optional: bool,
    pub(super) names: &'a [&'a str],
}

impl<'a> Offload<'a> {
    /// Runs the entry with this name.
    #[inline]
    pub fn kernel(entry: &'a str) -> Self {
        Self::with(Body::Kernel(entry.as_bytes()))
    }

    /// Only moves, allocates and frees. `entry` lists the sink's variables and computes nothing; it
    /// runs if any of them changes or is read. With none, nothing can move by value, and the
    /// sink's pointers stay as they are.
    #[inline]
    pub fn transfer(entry: Option<&'a str>) -> Self {
        Self::with(Body::Transfer(entry.map(str::as_bytes)))
    }

    #[inline]
    fn with(body: Body<'a>) -> Self {
        Self { inner: Clauses::new(body), device: -1, is_optional: false, names: &[] }
    }

    /// Sends the offload to this device. -1 is the first, and numbers past the last wrap around.
    pub fn device(self, number: i32) -> Self {
        Self { device: number, ..self }
    }

    /// Leaves the offload to the host, instead of failing, if no device is available or has enough
    /// memory.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Moves bytes by OpenMP's rules: with a variable's first and last reference, or in an update.
    pub fn openmp(mut self) -> Self {
        self.inner.rules = Rules::OpenMp;
        self
    }

    /// Names the variables in errors.
    pub fn names(self, names: &'a [&'a str]) -> Self {
        Self { names, ..self }
    }

    /// Says which call the offload's stack buffer belongs to: the one at `position` on this
    /// thread's stack, of the function with the number `routine`.
    ///
    /// A *stack buffer* is the device's copy of a function's locals, which lasts from one of the
    /// function's offloads to the next. To make one, pass first a `nocopy` descriptor of the kind
    /// [`DataPtr`](super::Kind::DataPtr) with [`IS_STACK_BUF`](super::Flags::IS_STACK_BUF), whose
    /// `ptr` is the start of the locals and whose `count` is their size in bytes. The entry's first
    /// variable, a pointer, then gets the copy's address. The copy starts as zeros.
    pub fn frame<T>(mut self, position: *const T, routine: i32) -> Self {
        self.inner.frame = (HostAddr::of(position), routine);
        self
    }

    /// As [`frame`](Self::frame), for a call that may be another thread's, as in an OpenMP team.
    pub fn shared_frame<T>(mut self, position: *const T, routine: i32) -> Self {
        self.inner.may_share_frame = true;
        self.frame(position, routine)
    }

    /// Lets the host go on, and [wait](super::Host::wait) later for `tag`, which may be any address.
    pub fn signal<T>(mut self, tag: *const T) -> Self {
        self.inner.signal = Some(HostAddr::of(tag));
        self
    }

    /// Lets the host go on, and queues the offload on `stream`. That also chooses the device.
    pub fn stream(mut self, stream: StreamHandle) -> Self {
        self.inner.stream = Some(stream.0);
        self
    }
}

/// The result of an offload that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The device that took it. If there is none, nothing has moved, and the caller runs its own
    /// version of the kernel.
    pub device: Option<u32>,
    /// The bytes that it moves.
    pub traffic: Traffic,
}
