//! Turns the logs of a checked or profiled run into reports.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! A running program logs only addresses and sums, because it must stay fast and may crash at any
//! moment. All that can wait until the program has ended happens here: looking up names and lines
//! in the debug information, suppressions, budgets, merging, and every output format.
//!
//! | Input | Result | Formats |
//! |---|---|---|
//! | [`check::Logs`] | [`check::Report`] | text, JSON, SARIF, JUnit |
//! | [`profile::Accounts`] | [`profile::Profile`] | text, JSON, HTML, trace |
//! | stored JSON files | [`Merged`] | as above, except HTML and trace |
//!
//! The design choices:
//!
//! - **A report is plain data, and that data is its JSON format.** A stored report therefore renders
//!   exactly as a fresh one does. Fields are only ever added, and each added field has a default.
//! - **Rendering returns a string.** The caller decides where it goes, and what a [`Verdict`] means
//!   for the exit status.
//! - **Doubt is never hidden.** A log that is lost, damaged or unfinished makes the result incomplete,
//!   in every format and in every merge.
//! - **Names from the user's program stay text** in every format, whatever characters they have.

mod caveats;
pub mod check;
mod json;
mod merge;
mod page;
mod process;
pub mod profile;
mod terminal;
mod verdict;
mod words;

pub use self::merge::{FileProblem, MergeError, Merged, merge};
pub use self::verdict::Verdict;
