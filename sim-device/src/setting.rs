//! The limits of the simulator's settings, and why a setting is refused.

use offsim_domain::BadSwitch;

pub(crate) const MAX_DEVICES: u32 = 64;
pub(crate) const MAX_MEMORY: u64 = 1 << 40;

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The text is not a number of devices.
    #[error("`{0}` is not a number of devices from 0 to {MAX_DEVICES}")]
    Devices(String),
    /// The text is not a size of a device's memory.
    #[error("`{0}` is not a size from 1 byte to 1 TiB, such as `512MiB` or `1.5G`")]
    Memory(String),
    /// The text is not the number of an allocation or a launch to fail.
    #[error("`{0}` is not the number of an allocation or a launch: they are counted from 1")]
    Ordinal(String),
    /// The text is not a seed.
    #[error("`{0}` is not a seed: a whole number from 0 to 2^64 - 1, such as `7` or `0xBEEF`")]
    Seed(String),
    /// The text is not a time limit.
    #[error("`{0}` is not a time above zero, such as `30`, `1.5s`, `500ms` or `2min`")]
    Duration(String),
    /// The text means neither on nor off.
    #[error(transparent)]
    Switch(#[from] BadSwitch),
    /// The value of this environment variable is at fault.
    #[error("{0}: {1}")]
    Variable(&'static str, Box<ConfigError>),
}
