//! Reading the command's own environment.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The value of a variable. A blank one counts as unset, since CI services make many of those.
pub(crate) fn value(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|value| !value.as_bytes().trim_ascii().is_empty())
}
