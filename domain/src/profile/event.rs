//! The units of work that a profile is made of.

use std::ops::Range;

use crate::plan::Way;
use crate::source::Directive;
use crate::{DeviceAddr, HostAddr};

/// Something that was done to a device.
#[derive(Clone, Debug)]
pub struct Event<'a> {
    /// The device's number.
    pub device: u32,
    /// The host thread that did the work.
    pub thread: u64,
    /// The directive that the work is a part of.
    pub directive: &'a Directive,
    /// The variable that the work is about, as the user wrote it, or the symbol of a kernel.
    pub name: Option<&'a str>,
    /// When the work was done, in nanoseconds since the account began.
    pub time: Range<u64>,
    /// Whether only offsim needed the work, and a real device would not. An account leaves it out.
    pub is_overhead: bool,
    /// What the work was.
    pub kind: EventKind,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// A whole directive was carried out. Each of its steps is an event too.
    Directive,
    /// The device loaded an image, which is a library of kernels.
    Load {
        /// The image's size.
        bytes: u64,
    },
    /// A mapping that was present already was used, which may have cost nothing.
    Refer,
    /// A buffer was made.
    Allocate {
        /// The buffer's address.
        address: DeviceAddr,
        /// The buffer's size.
        bytes: u64,
        /// The position of the directive's item that needs the buffer, if any does.
        item: Option<usize>,
    },
    /// The buffer at this address was freed.
    Release(DeviceAddr),
    /// A pointer on the device was made to point at the device's copy of its target.
    Attach,
    /// Bytes were copied.
    Copy {
        /// Which way the bytes went.
        way: Way,
        /// The address of the first byte on the host.
        host: HostAddr,
        /// The address of the first byte on the device.
        address: DeviceAddr,
        /// The number of bytes.
        bytes: u64,
        /// A hash of the bytes, unless they are [too few](super::SMALLEST_WASTE) to matter.
        digest: Option<u64>,
    },
    /// The device was called.
    Call {
        /// A number that tells the call's pipeline, which is a queue of calls, from the device's others.
        pipeline: u64,
        /// Whether the call ran a kernel. If not, it only carried values.
        is_kernel: bool,
        /// The bytes of the values in the request.
        sent: u64,
        /// The bytes of the values in the reply.
        received: u64,
    },
}
