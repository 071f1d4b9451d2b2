//! What one runtime has done, as plain data.

use serde::{Deserialize, Serialize};

use super::{Timeline, Waste};
use crate::check::Directive;

/// All that a profile knows of one runtime. Most processes have only one runtime.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    /// The path of the process's executable.
    pub program: String,
    /// The process id.
    pub pid: u32,
    /// The process's rank, if an MPI launcher has started it.
    pub rank: Option<u32>,
    /// The start of the timeline, in nanoseconds since 1970.
    pub began: u64,
    /// Whether the account was saved as the process ended. If not, more work may have followed.
    pub is_complete: bool,
    /// A row for each directive, in the order of first use. The other fields name rows by position.
    pub rows: Vec<Row>,
    /// The work that could have been left undone.
    pub waste: Vec<Waste>,
    /// What happened when.
    pub timeline: Timeline,
}

/// All the work of one directive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What the directive is, and where.
    pub directive: Directive,
    /// What the directive did.
    pub tally: Tally,
}

/// The sums of some work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The number of kernels that ran.
    pub launches: u64,
    /// The kernels' time in nanoseconds, from each request to its reply.
    pub kernel_ns: u64,
    /// The bytes that went to a device.
    pub bytes_to_device: u64,
    /// The bytes that came back.
    pub bytes_to_host: u64,
    /// The number of copies that moved those bytes, in either direction.
    pub transfers: u64,
    /// The number of buffers that were made.
    pub allocations: u64,
    /// The most bytes that one device had allocated meanwhile, for whatever directive.
    pub peak_memory: u64,
}

impl Tally {
    /// The bytes that moved, in either direction.
    pub fn bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_to_host)
    }

    /// Adds two tallies. The peak is the higher of the two.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            launches: self.launches.saturating_add(other.launches),
            kernel_ns: self.kernel_ns.saturating_add(other.kernel_ns),
            bytes_to_device: self.bytes_to_device.saturating_add(other.bytes_to_device),
            bytes_to_host: self.bytes_to_host.saturating_add(other.bytes_to_host),
            transfers: self.transfers.saturating_add(other.transfers),
            allocations: self.allocations.saturating_add(other.allocations),
            peak_memory: self.peak_memory.max(other.peak_memory),
        }
    }
}
