//! What one engine has done, as plain data.

use serde::{Deserialize, Serialize};

use super::{Timeline, Waste};
use crate::check::Directive;

/// All that a profile knows of one engine. Most processes have one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    /// The process's executable.
    pub program: String,
    /// Its identity.
    pub pid: u32,
    /// Its rank, if MPI has started it.
    pub rank: Option<u32>,
    /// The start of the timeline, in nanoseconds since 1970.
    pub began: u64,
    /// Whether it was taken at the process's end. If not, more may have followed.
    pub is_complete: bool,
    /// In the order of their first use. The rest of the account names them by position.
    pub rows: Vec<Row>,
    /// What could have been left undone.
    pub waste: Vec<Waste>,
    /// What happened when.
    pub timeline: Timeline,
}

/// One directive's share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What it is, and where.
    pub directive: Directive,
    /// What it did.
    pub tally: Tally,
}

/// The sums of some work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The kernels that ran.
    pub launches: u64,
    /// Their time in nanoseconds, from each request to its reply.
    pub kernel_ns: u64,
    /// The bytes that went to a device.
    pub bytes_to_device: u64,
    /// The bytes that came back.
    pub bytes_to_host: u64,
    /// The copies that moved them, in either direction.
    pub transfers: u64,
    /// The buffers that were made.
    pub allocations: u64,
    /// The most bytes that one device had allocated meanwhile, for whatever directive.
    pub peak_memory: u64,
}

impl Tally {
    /// The bytes that moved, in either direction.
    pub fn bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_to_host)
    }

    /// The sums of both.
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
