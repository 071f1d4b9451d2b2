//! The report of `offsim check`.
//!
//! [`Logs`] collects what each process has logged, and turns it into a [`Report`].
//! [`Suppressions`] list the known findings that the report leaves out.

mod coverage;
mod explain;
mod finding;
mod html;
mod junit;
mod leaks;
mod logged;
mod logs;
mod pattern;
mod reach;
mod report;
mod repository;
mod sarif;
mod snippet;
mod suppressions;
mod text;

pub use self::logs::Logs;
pub use self::report::Report;
pub use self::suppressions::{Suppressions, SuppressionsError};
