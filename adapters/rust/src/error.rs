//! Why something failed.

use std::fmt;
use std::panic::Location;

use offsim_domain::MapError;
use offsim_domain::wire::Failure;
use offsim_ports::{Blame, Cause, CoiError};
use offsim_runtime_host::Error as RuntimeError;

/// Why something failed. Unless the device is lost, the next offload works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: String,
    argument: Option<usize>,
    name: Option<String>,
    offload: Option<&'static Location<'static>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, or an `OFFSIM_*` variable, has a value that cannot be used.
    Setting,
    /// No device has the number.
    NoSuchDevice,
    /// There are no devices, or the reservation of this one was refused.
    Unavailable,
    /// A buffer, a resident or a raw variable's memory is not on this device. Nothing has moved.
    Unmapped,
    /// A raw variable's memory lies partly outside its allocation, or overlaps another. Nothing
    /// has moved.
    Overlap,
    /// No offload has had the tag that is waited for.
    SignalNotSet,
    /// An offload that is not over has the same tag. Nothing has moved.
    SignalPending,
    /// The stream was destroyed. Nothing has moved.
    NoSuchStream,
    /// The device has no such entry or function, or its entry's variables do not match the host's.
    /// Nothing has come back.
    Mismatch,
    /// An argument is invalid, such as a section that leaves its array. Nothing has moved.
    BadArgument,
    /// The device is full. Nothing has moved.
    OutOfMemory,
    /// The kernel is not in this process's executable, which is all that the device has.
    ForeignKernel,
    /// The kernel panicked. Nothing has come back.
    KernelPanicked,
    /// The kernel crashed or exited, and took the device with it.
    KernelCrashed,
    /// The kernel ran past its [time limit](crate::Builder::timeout), and was ended with its device.
    TimedOut,
    /// The device is gone, and this offload was not the cause. Make a new
    /// [`Runtime`](crate::Runtime).
    DeviceLost,
    /// The backend failed in another way.
    Backend,
    /// The backend lacks the [capability](crate::Capabilities) that was asked for.
    Unsupported,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details { kind, cause, argument: None, name: None, offload: None }))
    }

    pub(crate) fn in_argument(mut self, position: Option<usize>) -> Self {
        self.0.argument = position;
        self
    }

    pub(crate) fn in_offload(mut self, place: &'static Location<'static>) -> Self {
        self.0.offload = Some(place);
        self
    }

    pub(crate) fn named(mut self, name: Option<&str>) -> Self {
        self.0.name = name.map(str::to_owned);
        self
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The position of the argument or the variable that is at fault, if one is.
    pub fn argument(&self) -> Option<usize> {
        self.0.argument
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { cause, argument, name, offload, .. } = &*self.0;
        match (name, argument) {
            (Some(name), _) => write!(f, "variable `{name}`: ")?,
            (None, Some(position)) => write!(f, "argument {position}: ")?,
            (None, None) => {}
        }
        f.write_str(cause)?;
        offload.iter().try_for_each(|place| write!(f, ", in the offload at {place}"))
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        Self::from(&error)
    }
}

#[doc(hidden)]
impl From<&RuntimeError> for Error {
    #[cold]
    fn from(error: &RuntimeError) -> Self {
        Self::new(kind_of(error), error)
    }
}

fn kind_of(error: &RuntimeError) -> ErrorKind {
    match error {
        RuntimeError::Map { cause: MapError::NotPresent(_), .. } => ErrorKind::Unmapped,
        RuntimeError::Map { cause: MapError::PartialOverlap { .. }, .. } => ErrorKind::Overlap,
        RuntimeError::Map { .. } | RuntimeError::CpuCount { .. } => ErrorKind::BadArgument,
        RuntimeError::Kernel(Failure::Panicked(_)) => ErrorKind::KernelPanicked,
        RuntimeError::Kernel(_) => ErrorKind::Mismatch,
        RuntimeError::DeviceNumber(_) => ErrorKind::NoSuchDevice,
        RuntimeError::NoDevices | RuntimeError::NotReserved(_) => ErrorKind::Unavailable,
        RuntimeError::SignalNotSet { .. } => ErrorKind::SignalNotSet,
        RuntimeError::SignalPending(_) => ErrorKind::SignalPending,
        RuntimeError::NoSuchStream(_) => ErrorKind::NoSuchStream,
        RuntimeError::Port { cause, .. } => match cause {
            CoiError::NoSuchEngine { .. } => ErrorKind::NoSuchDevice,
            CoiError::OutOfMemory { .. } => ErrorKind::OutOfMemory,
            CoiError::ProcessDied(death) if death.blame == Blame::ThisCall => match death.cause {
                Cause::Overdue(_) => ErrorKind::TimedOut,
                _ => ErrorKind::KernelCrashed,
            },
            CoiError::ProcessDied(_) | CoiError::Forked => ErrorKind::DeviceLost,
            _ => ErrorKind::Backend,
        },
        _ => ErrorKind::Backend,
    }
}
