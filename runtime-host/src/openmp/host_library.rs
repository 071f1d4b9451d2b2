//! What offloading needs of the host's OpenMP library, which owns threads, tasks and settings.

/// The value of `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// The program has no devices, and every region runs on the host.
    Disabled,
    /// A region runs on the host if there is no device.
    Default,
    /// It is an error if there is no device.
    Mandatory,
}

/// The settings that the host's library keeps. OpenMP calls them internal control variables.
pub trait HostSettings: Send + Sync {
    /// Whether regions may, or must, run on a device.
    fn policy(&self) -> Policy;

    /// The device that the calling task uses when a directive names none.
    fn default_device(&self) -> i64;
}
