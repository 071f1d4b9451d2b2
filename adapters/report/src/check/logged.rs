//! Findings as the program has logged them, before debug information gives them names and lines.

use std::collections::HashMap;

use offsim_domain::check::{Finding, Frame};

use crate::process::Process;

/// The contents of the device images that exist in no file, by the names that frames give them.
pub(super) type Images = HashMap<String, Vec<u8>>;

/// One finding of one process.
#[derive(Debug)]
pub(super) struct Logged {
    /// When it was first made, in nanoseconds since 1970.
    pub(super) at: u128,
    pub(super) finding: Finding,
    /// How many times it was made.
    pub(super) count: u64,
    pub(super) process: Process,
    /// A store that followed the finding's load, to the same bytes.
    pub(super) rewrite: Option<Frame>,
    /// If the load only copies unwritten values, the stack of a later use of those.
    pub(super) use_of_copy: Vec<Frame>,
}
