//! Why an operation failed.

use std::fmt;

use offsim_domain::wire::Failure;
use offsim_domain::{DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::CoiError;

/// The handle of a stream in Intel's model. It is above zero, and no later stream gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub i64);

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Why an operation failed. The association table is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description of an item is wrong. Nothing has moved.
    #[error("{cause}")]
    Map {
        /// The position of the item.
        item: usize,
        /// What is wrong with the item.
        cause: MapError,
    },
    /// The backend failed.
    #[error("{cause}")]
    Port {
        /// The position of the item that the backend was working on, if any.
        item: Option<usize>,
        /// What the backend reports.
        cause: CoiError,
    },
    /// The sink gave no results.
    #[error(transparent)]
    Kernel(#[from] Failure),
    /// No image has a kernel with this identity.
    #[error("no loaded image has the kernel {0}")]
    UnknownKernel(HostAddr),
    /// A stream cannot have this many of the device's threads.
    #[error("a stream needs from 1 to {available} of the device's threads, not {wanted}")]
    CpuCount {
        /// The number that was asked for.
        wanted: u32,
        /// The number that the device has.
        available: u32,
    },
    /// The program has no devices.
    #[error("no device is available")]
    NoDevices,
    /// No device can be meant by this number.
    #[error("{0} is not a device number: they start at 0, and -1 means any")]
    DeviceNumber(i32),
    /// The reservation of the device with this number was refused.
    #[error("device {0} is not available: its reservation was refused")]
    NotReserved(u32),
    /// No offload has had a tag that is waited for.
    #[error("the signal {tag} was never set on device {device}")]
    SignalNotSet {
        /// The tag.
        tag: HostAddr,
        /// The device's number.
        device: u32,
    },
    /// An offload that is not over has this tag.
    #[error("the signal {0} is set again while its offload is still pending")]
    SignalPending(HostAddr),
    /// No stream has this handle.
    #[error("the stream {0} was destroyed, or never created")]
    NoSuchStream(StreamId),
    /// A stream is named together with a device that it is not on.
    #[error("the stream {stream} is not on device {device}")]
    StreamElsewhere {
        /// The stream.
        stream: StreamId,
        /// The device's number.
        device: u32,
    },
    /// `OMP_TARGET_OFFLOAD` forbids running a region on the host, and there is nowhere else.
    #[error("OMP_TARGET_OFFLOAD is mandatory, and there is no device")]
    OffloadIsMandatory,
    /// The program's files disagree about this clause of `requires`.
    #[error("one part of the program requires {0}, and another does not")]
    ConflictingRequirement(String),
    /// This clause of `requires` needs a unified device, and came after another kind had started.
    #[error("a library requires {0}, but was loaded after the device had started")]
    LateRequirement(String),
    /// This clause of `requires` needs a unified device, and the backend has none.
    #[error("the program requires {0}, and the backend's devices cannot reach the host's memory")]
    UnmetRequirement(String),
    /// No explicit allocation starts at this address.
    #[error("{0} is not an allocation on this device, or was freed already")]
    NotAllocated(DeviceAddr),
    /// Device memory is freed, or given to a second mapping, while a mapping uses it.
    #[error("the device memory at {device} is still the copy of {host}")]
    StillMapped {
        /// The device's memory.
        device: DeviceAddr,
        /// The host's range that is mapped there.
        host: Span<HostAddr>,
    },
    /// This number is no OpenACC queue, and has no other meaning in an `async` or a `wait` clause.
    #[error("{0} is not a queue: they start at 0, and -1 and -2 mean the default and none")]
    QueueNumber(i32),
    /// A range to lock in memory lies partly inside one that is locked.
    #[error("the range of {wanted} partly overlaps the locked range of {locked}")]
    PartlyLocked {
        /// The range that was asked for.
        wanted: Span<HostAddr>,
        /// The one that it overlaps.
        locked: Span<HostAddr>,
    },
    /// No locked range has this address.
    #[error("the memory at {0} is not locked")]
    NotLocked(HostAddr),
    /// A copy starts in an explicit allocation, and runs past its end.
    #[error("the range of {range} runs past the end of its allocation of {allocation}")]
    PastAllocation {
        /// The bytes that the copy covers.
        range: Span<DeviceAddr>,
        /// The allocation.
        allocation: Span<DeviceAddr>,
    },
}

impl Error {
    /// Whether a failure to acquire a device means that none is to be had, and not that the
    /// request was wrong.
    pub fn means_unavailable(&self) -> bool {
        matches!(self, Self::NoDevices | Self::NotReserved(_) | Self::Port { .. })
    }

    /// The position of the item that is at fault, if one is.
    pub fn item(&self) -> Option<usize> {
        match *self {
            Self::Map { item, .. } => Some(item),
            Self::Port { item, .. } => item,
            Self::Kernel(Failure::Variable { position, .. }) => Some(position),
            _ => None,
        }
    }
}

impl From<CoiError> for Error {
    fn from(cause: CoiError) -> Self {
        Self::Port { item: None, cause }
    }
}

/// The refusal of an operation that has only one item.
impl From<MapError> for Error {
    fn from(cause: MapError) -> Self {
        Self::Map { item: 0, cause }
    }
}
