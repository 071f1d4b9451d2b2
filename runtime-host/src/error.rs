//! Why an operation failed.

use offsim_domain::wire::Failure;
use offsim_domain::{DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::CoiError;

/// Why an operation failed. The association table is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description of an item is wrong. Nothing has moved.
    #[error("{cause}")]
    Map {
        /// The position of the item.
        item: usize,
        /// What is wrong with it.
        cause: MapError,
    },
    /// The backend failed.
    #[error("{cause}")]
    Port {
        /// The position of the item that it was working on, if any.
        item: Option<usize>,
        /// What it reports.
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
    /// No explicit allocation starts at this address.
    #[error("{0} is not an allocation on this device, or was freed already")]
    NotAllocated(DeviceAddr),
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
    /// The position of the item that is at fault, if one is.
    pub fn item(&self) -> Option<usize> {
        match *self {
            Self::Map { item, .. } => Some(item),
            Self::Port { item, .. } => item,
            _ => None,
        }
    }
}

impl From<CoiError> for Error {
    fn from(cause: CoiError) -> Self {
        Self::Port { item: None, cause }
    }
}

/// For operations that have only one item.
impl From<MapError> for Error {
    fn from(cause: MapError) -> Self {
        Self::Map { item: 0, cause }
    }
}
