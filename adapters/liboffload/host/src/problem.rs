//! Why a call failed.

use offsim_backend::OpenError;
use offsim_domain::MapError;
use offsim_liboffload_shared::libc_support::say;
use offsim_ports::{Cause, CoiError};
use offsim_runtime_host::Error;

/// `_Offload_result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum Code {
    Success,
    Disabled,
    Unavailable,
    OutOfMemory,
    ProcessDied,
    Error,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(transparent)]
    Runtime(#[from] Error),
    #[error(transparent)]
    Setting(#[from] &'static OpenError),
    #[error("no device is available: the program's image is unregistered")]
    ShutDown,
    #[error("{0}")]
    Argument(&'static str),
}

impl Problem {
    pub(crate) fn code(&self) -> Code {
        match self {
            Self::Runtime(Error::Port { cause: CoiError::OutOfMemory { .. }, .. }) => {
                Code::OutOfMemory
            }
            Self::Runtime(Error::Port { cause: CoiError::ProcessDied(_), .. }) => Code::ProcessDied,
            Self::Runtime(Error::NoDevices | Error::NotReserved(_)) | Self::ShutDown => {
                Code::Unavailable
            }
            _ => Code::Error,
        }
    }

    /// Whether the only cause is that the host has stopped the device.
    pub(crate) fn is_stopped_by_host(&self) -> bool {
        matches!(self, Self::Runtime(Error::Port { cause: CoiError::ProcessDied(death), .. })
            if death.cause == Cause::Stopped)
    }

    /// The position of the variable that is at fault, if one is.
    pub(crate) fn variable(&self) -> Option<usize> {
        if let Self::Runtime(error) = self { error.item() } else { None }
    }
}

impl From<MapError> for Problem {
    fn from(cause: MapError) -> Self {
        Self::Runtime(cause.into())
    }
}

/// Runs the body of the routine `name`, and warns of its failure.
pub(crate) fn routine<T>(name: &str, body: impl FnOnce() -> Result<T, Problem>) -> Option<T> {
    body().inspect_err(|problem| say("warning", format_args!("{name} failed: {problem}"))).ok()
}
