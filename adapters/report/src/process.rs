//! How reports name the program's processes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A process that has used a device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Process {
    /// Its rank, if an MPI launcher has started it.
    pub(crate) rank: Option<u32>,
    /// The path of its executable.
    pub(crate) program: String,
    pub(crate) pid: u32,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program.rsplit('/').next().unwrap_or_default();
        match self.rank {
            Some(rank) => write!(f, "rank {rank} of `{program}`"),
            None => write!(f, "`{program}` (process {})", self.pid),
        }
    }
}
