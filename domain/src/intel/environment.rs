//! A process's environment variables, and values in them that cannot be used.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// A process's environment.
pub type Environment = BTreeMap<OsString, OsString>;

/// A variable whose value cannot be used. It counts as unset.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {value:?} is ignored, as it is not {expected}")]
#[non_exhaustive]
pub struct BadSetting {
    /// The variable.
    pub name: String,
    /// The variable's value, or the part of it that is at fault.
    pub(super) value: String,
    /// What the value should be.
    pub(super) expected: &'static str,
}
