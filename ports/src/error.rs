//! What a backend reports.

use offsim_domain::{ByteLen, DeviceAddr, Span};

use crate::Death;

/// A failure of a device, or a request that it cannot meet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CoiError {
    /// No device has this number.
    #[error("there is no device {index}: the number of devices is {count}")]
    NoSuchEngine {
        /// The number that was asked for.
        index: i64,
        /// The number of devices.
        count: u32,
    },
    /// The device is full.
    #[error("the device is out of memory: {requested} are needed, and {free} of {total} are free")]
    OutOfMemory {
        /// The size of the allocation.
        requested: ByteLen,
        /// The device's unallocated memory.
        free: ByteLen,
        /// All of the device's memory.
        total: ByteLen,
    },
    /// The device's process has ended.
    #[error(transparent)]
    ProcessDied(Death),
    /// The process belongs to the parent of this host process.
    #[error("the device belongs to the parent process: a forked child cannot use it")]
    Forked,
    /// The device cannot load a library, for this reason.
    #[error("the device cannot load the image: {0}")]
    BadImage(String),
    /// The device has no function or symbol of this name.
    #[error("the device has no symbol `{0}`")]
    NoSuchSymbol(String),
    /// A copy leaves its buffer, or its two sides differ in size.
    #[error("the copy does not fit its buffer of {0}")]
    OutOfRange(ByteLen),
    /// The device has no such memory, or may not write to it.
    #[error("the range of {0} is not device memory that can be accessed in this way")]
    BadAddress(Span<DeviceAddr>),
    /// One of the backend's limits is reached.
    #[error("too many {what}: the limit is {limit}")]
    Limit {
        /// What is counted.
        what: &'static str,
        /// The most that there may be.
        limit: usize,
    },
    /// The backend lacks the feature that this names.
    #[error("the device has no {0}")]
    Unsupported(&'static str),
    /// The library under the backend refused a call.
    #[error("{function} failed: {meaning} (result {code})")]
    Refused {
        /// The library's function.
        function: &'static str,
        /// What it returned. The backend's crate has a type for these codes.
        code: u32,
        /// What that means.
        meaning: &'static str,
    },
    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: String,
        /// The system's reason.
        cause: String,
    },
}

impl CoiError {
    /// The failure of `action`, which completes the words "cannot …".
    pub fn system(action: impl Into<String>, cause: impl Into<std::io::Error>) -> Self {
        Self::System { action: action.into(), cause: cause.into().to_string() }
    }
}
