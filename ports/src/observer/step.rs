//! The single things that the runtime does to a device.

use std::sync::Arc;

use offsim_domain::plan::{Plan, Way};
use offsim_domain::section::{Section, Shape};
use offsim_domain::table::Entry;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Span};

use crate::Inspector;

/// The identity of an image: a shared library that devices load. Later images have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageId(pub u64);

/// One thing that the runtime does to a device.
///
/// A step has a beginning and an end, unless its description says otherwise. A step that fails
/// has no end, except for an allocation. An `item` is a position in the planner's input, and so
/// among the items of the step's operation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// The device has started. This step has only an end.
    Start {
        /// A view into the device, if an observer has asked for one and the backend has it.
        inspector: Option<&'a Arc<dyn Inspector>>,
    },
    /// The device is about to stop. This step has only a beginning.
    Stop,
    /// The device would be stopped now, but has died already. This step has only a beginning.
    Lost,
    /// The device loads an image.
    Load {
        /// The image's identity.
        image: ImageId,
        /// The shared library.
        code: &'a [u8],
    },
    /// One of an image's globals is paired with the host's. This step has only an end.
    Global {
        /// The image that has the global.
        image: ImageId,
        /// The global's symbol.
        name: &'a [u8],
        /// The host's copy.
        host: Span<HostAddr>,
        /// The start of the device's copy.
        address: DeviceAddr,
    },
    /// The device is about to unload an image. This step has only a beginning.
    Unload {
        /// The image's identity.
        image: ImageId,
    },
    /// Device memory is allocated.
    Allocate {
        /// The item that needs the memory, unless the program has asked for it with a routine.
        item: Option<usize>,
        /// The start of the host memory that it will be the copy of, if any.
        host: Option<HostAddr>,
        /// The size of the allocation.
        len: ByteLen,
        /// The address, which is known at the end unless the allocation has failed.
        address: Option<DeviceAddr>,
        /// Whether the next step is a copy that fills all of the memory.
        is_filled: bool,
    },
    /// A plan has made a mapping, or uses one. This step has only an end.
    Reference {
        /// The first item that needs the mapping.
        item: usize,
        /// The mapping, with the reference counts that the plan has given it.
        entry: Entry,
        /// The address of the mapping's buffer.
        address: DeviceAddr,
        /// Whether this plan has made the mapping.
        is_new: bool,
    },
    /// Bytes are copied between the host and the device.
    Copy {
        /// The first item that needs the buffer.
        item: usize,
        /// Which way the bytes go.
        way: Way,
        /// The bytes on the host. They are readable at both edges.
        host: &'a Section<HostAddr>,
        /// The first of the bytes on the device.
        address: DeviceAddr,
        /// How the bytes lie on the device.
        shape: &'a Shape,
    },
    /// A pointer on the device is attached: it is made to point at the device's copy of its target.
    Attach {
        /// The first item that needs the buffer which holds the pointer.
        item: usize,
        /// The address of the pointer.
        address: DeviceAddr,
        /// The pointer's new value.
        value: &'a u64,
    },
    /// The program makes device memory the copy of host memory, with `omp_target_associate_ptr`.
    /// This step has an end even if it fails.
    Associate {
        /// The host's memory.
        host: Span<HostAddr>,
        /// The start of the device's memory.
        address: DeviceAddr,
    },
    /// The program ends such an association. This step has an end even if it fails.
    Disassociate {
        /// The start of the host's memory.
        host: HostAddr,
        /// The start of the device's memory, or zero if there is none.
        address: DeviceAddr,
    },
    /// The device runs a kernel, or another function of the program's.
    Call {
        /// The plan that makes the call.
        plan: &'a Plan,
        /// The address of each of the plan's buffers, by slot.
        addresses: &'a [DeviceAddr],
        /// A number that tells the call's pipeline from the others that the device has now.
        pipeline: u64,
    },
    /// Device memory is freed.
    Release {
        /// The address of the memory.
        address: DeviceAddr,
    },
}
