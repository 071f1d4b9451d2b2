//! Why something failed.

use std::fmt;
use std::panic::Location;

use offsim_domain::wire::Failure;
use offsim_ports::{Blame, CoiError};
use offsim_runtime_host::Error as EngineError;

/// Why something failed. Unless the device is lost, the next offload works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: String,
    argument: Option<usize>,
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
    /// An argument is wrong: its section leaves its array, say. Nothing has moved.
    BadArgument,
    /// The device is full. Nothing has moved.
    OutOfMemory,
    /// The kernel is not in this process's executable, which is all that the device has.
    ForeignKernel,
    /// The kernel panicked. Nothing has come back.
    KernelPanicked,
    /// The kernel crashed or exited, and took the device with it.
    KernelCrashed,
    /// The device is gone, through no fault of this offload. Make a new
    /// [`Runtime`](crate::Runtime).
    DeviceLost,
    /// The backend failed in another way.
    Backend,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, cause: cause.to_string(), argument: None, offload: None }))
    }

    pub(crate) fn in_argument(mut self, position: Option<usize>) -> Self {
        self.0.argument = position;
        self
    }

    pub(crate) fn in_offload(mut self, place: &'static Location<'static>) -> Self {
        self.0.offload = Some(place);
        self
    }

    #[cold]
    pub(crate) fn from_engine(error: &EngineError) -> Self {
        let kind = match error {
            EngineError::Map { .. } | EngineError::CpuCount { .. } => ErrorKind::BadArgument,
            EngineError::Kernel(Failure::Panicked(_)) => ErrorKind::KernelPanicked,
            EngineError::Port { cause, .. } => match cause {
                CoiError::NoSuchEngine { .. } => ErrorKind::NoSuchDevice,
                CoiError::OutOfMemory { .. } => ErrorKind::OutOfMemory,
                CoiError::ProcessDied(death) if death.blame == Blame::ThisCall => {
                    ErrorKind::KernelCrashed
                }
                CoiError::ProcessDied(_) | CoiError::Forked => ErrorKind::DeviceLost,
                _ => ErrorKind::Backend,
            },
            _ => ErrorKind::Backend,
        };
        Self::new(kind, error)
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The position in the tuple of the argument that is at fault, if one is.
    pub fn argument(&self) -> Option<usize> {
        self.0.argument
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { cause, argument, offload, .. } = &*self.0;
        argument.iter().try_for_each(|position| write!(f, "argument {position}: "))?;
        f.write_str(cause)?;
        offload.iter().try_for_each(|place| write!(f, ", in the offload at {place}"))
    }
}

impl std::error::Error for Error {}
