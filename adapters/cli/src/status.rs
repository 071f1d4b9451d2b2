//! The exit statuses by which the command gives its verdicts.

/// A check has found an error.
pub(crate) const FOUND: u8 = 66;
/// A profile's budget does not hold.
pub(crate) const OVER_BUDGET: u8 = 67;
/// A part of the run was not observed, and the rest gives no cause for another status.
pub(crate) const INCOMPLETE: u8 = 68;
