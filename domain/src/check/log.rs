//! What a checked process tells `offsim check`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Directive, Finding, Frame, Gap, Location, Remark};

/// One line of a process's log, in JSON. Findings are numbered from 0, in the log's order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// The process has started a device. This is always the first entry.
    Process {
        /// The path of its executable.
        program: String,
        /// Its process id.
        pid: u32,
        /// Its rank, if an MPI launcher has started it.
        rank: Option<u32>,
    },
    /// A device image that exists in no file. Its bytes follow this line as they are.
    Image {
        /// The name by which frames refer to it. It is the same for equal images.
        name: String,
        /// The number of its bytes.
        len: usize,
    },
    /// A new finding.
    Found {
        /// The nanoseconds since 1970, which order the findings of several processes.
        at: u128,
        /// What was found.
        finding: Box<Finding>,
    },
    /// A finding has been made again.
    Repeated {
        /// The finding's number.
        finding: usize,
        /// How many times it has been made so far.
        count: u64,
    },
    /// A finding's load was followed by a store to just those bytes.
    Rewritten {
        /// The finding's number.
        finding: usize,
        /// The store.
        store: Frame,
    },
    /// A kernel that left its section has ended, so it is now known how far it went.
    Reached {
        /// The finding's number.
        finding: usize,
        /// The bytes that the kernel used, counted as the finding's offsets are.
        used: Range<i64>,
    },
    /// An update of a stale finding's whole mapping may overwrite newer values on the side that read.
    RiskyUpdate {
        /// The finding's number.
        finding: usize,
    },
    /// The directive at this place has run for the first time.
    Ran(Location),
    /// The executable or the library at this path has directives.
    Module(String),
    /// The process has launched its first kernel.
    Launched,
    /// The check of this process is limited.
    Remark(Remark),
    /// The search for races in one region was limited.
    Gap(Directive, Gap),
    /// The process has stopped a device in the normal way, and has looked for leaks on it.
    Ended,
}
