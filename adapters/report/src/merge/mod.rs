//! Making one report, or one profile, of the JSON files of several ranks or jobs.

mod error;
mod files;
mod part;
mod ranks;

pub use self::error::{FileProblem, MergeError};
pub use self::files::{Merged, merge};
