//! A place in a binary.

use serde::{Deserialize, Serialize};

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of the executable or library that has the instruction.
    pub module: String,
    /// The address that one of the instruction's bytes has in that file.
    pub address: u64,
}
