//! The single things that are done to a device, as an [`Observer`] hears of them.

use std::sync::Arc;

use offsim_domain::plan::{Plan, Way};
use offsim_domain::section::Section;
use offsim_domain::table::Entry;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::{CoiPort, Inspector};

use crate::{Device, ImageId, Observer};

/// Where in a [`Step`] the executor is. Only an allocation has an end if it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// It is about to take the step.
    Begin,
    /// It has taken the step.
    End,
}

/// One thing that is done to a device. An `item` is a position in the planner's input.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// The device has started. This has only an end.
    Start,
    /// It can be inspected. This has only an end, which follows that of its start.
    Inspect(&'a Arc<dyn Inspector>),
    /// The device is about to stop. This has only a beginning.
    Stop,
    /// It would be stopped, but has died. This has only a beginning.
    Abandon,
    /// An image is loaded.
    Load {
        /// Its identity.
        image: ImageId,
        /// The shared library.
        code: &'a [u8],
    },
    /// One of an image's globals is paired with the host's. This has only an end.
    Global {
        /// The image.
        image: ImageId,
        /// Its symbol.
        name: &'a [u8],
        /// The host's copy.
        host: Span<HostAddr>,
        /// The device's.
        address: DeviceAddr,
    },
    /// An image is about to be unloaded. This has only a beginning.
    Unload {
        /// Its identity.
        image: ImageId,
    },
    /// Memory is allocated.
    Allocate {
        /// The item that needs it, unless the user has asked for it explicitly.
        item: Option<usize>,
        /// The host memory that it is associated with, if any.
        host: Option<HostAddr>,
        /// Its size.
        len: ByteLen,
        /// Its address, at the end, unless it was refused.
        address: Option<DeviceAddr>,
        /// Whether a copy is about to fill all of it.
        is_filled: bool,
    },
    /// A plan has made an association, or uses one. This has only an end.
    Reference {
        /// The first item that needs it.
        item: usize,
        /// The association, with the counts that the plan has given it.
        entry: Entry,
        /// The address of its buffer.
        address: DeviceAddr,
        /// Whether the plan has made it.
        is_new: bool,
    },
    /// Bytes are copied.
    Copy {
        /// The first item that needs their buffer.
        item: usize,
        /// Which way they go.
        way: Way,
        /// The bytes on the host.
        host: &'a Section<HostAddr>,
        /// The first of them on the device.
        address: DeviceAddr,
    },
    /// A pointer on the device is attached.
    Attach {
        /// The first item that needs its buffer.
        item: usize,
        /// Its address.
        address: DeviceAddr,
        /// Its new value.
        value: &'a u64,
    },
    /// A kernel runs.
    Call {
        /// The plan that calls it.
        plan: &'a Plan,
        /// The address of each slot's buffer.
        addresses: &'a [DeviceAddr],
        /// Tells its pipeline from the others that the device has now.
        pipeline: u64,
    },
    /// Memory is freed.
    Release {
        /// Its address.
        address: DeviceAddr,
    },
}

impl<P: CoiPort> Device<P> {
    /// The observer, if it wants steps now.
    #[inline]
    pub(crate) fn step_observer(&self) -> Option<&dyn Observer> {
        self.hooks.observer.as_deref().filter(|observer| observer.wants_steps())
    }

    pub(crate) fn tell(&self, edge: Edge, step: &Step<'_>) {
        if let Some(observer) = self.step_observer() {
            observer.step(self.index, edge, step);
        }
    }

    /// Does `work`, which is `step`.
    pub(crate) fn take_step<T, E>(
        &self,
        step: &Step<'_>,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.tell(Edge::Begin, step);
        work().inspect(|_| self.tell(Edge::End, step))
    }

    /// Makes a buffer of `len` bytes with `create`, as a step.
    pub(crate) fn allocate_as_step<E>(
        &self,
        item: Option<usize>,
        host: Option<HostAddr>,
        len: ByteLen,
        is_filled: bool,
        create: impl FnOnce() -> Result<P::Buffer, E>,
    ) -> Result<P::Buffer, E> {
        self.tell(Edge::Begin, &Step::Allocate { item, host, len, address: None, is_filled });
        let outcome = create();
        let address = outcome.as_ref().ok().map(|buffer| self.port.buffer_address(buffer));
        self.tell(Edge::End, &Step::Allocate { item, host, len, address, is_filled });
        outcome
    }

    /// Destroys a buffer that was allocated, as a step.
    pub(crate) fn release_as_step(&self, buffer: P::Buffer) {
        let step = Step::Release { address: self.port.buffer_address(&buffer) };
        self.tell(Edge::Begin, &step);
        self.port.destroy_buffer(&self.process, buffer);
        self.tell(Edge::End, &step);
    }
}
