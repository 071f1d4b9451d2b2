//! The report of `offsim check`.
//!
//! [`Logs`] collects what each process has logged, and turns it into a [`Report`]. [`Suppressions`]
//! can then take known findings out of the report, before it is rendered.

mod explain;
mod finding;
mod junit;
mod logged;
mod logs;
mod report;
mod sarif;
mod snippet;
mod suppressions;
mod text;

pub use self::logs::Logs;
pub use self::report::Report;
pub use self::suppressions::{Suppressions, SuppressionsError};
