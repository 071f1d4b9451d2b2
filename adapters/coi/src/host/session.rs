//! The handles of one process. COI is given only those that are listed here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use offsim_domain::DeviceAddr;
use offsim_ports::CoiError;

use crate::checked::{Failure, HostApi, Status};
use crate::raw;

#[derive(Debug)]
pub(super) struct Session {
    pub(super) api: Arc<HostApi>,
    pub(super) process: raw::Process,
    /// The sink's run function, and the pipeline for our own requests. They are set at the start.
    pub(super) function: raw::Function,
    pub(super) control: raw::Pipeline,
    pub(super) pipelines: HashSet<raw::Pipeline>,
    pub(super) buffers: HashMap<raw::Buffer, Holding>,
    /// The sum of the buffers' charges.
    pub(super) used: u64,
    pub(super) libraries: HashSet<raw::Library>,
}

/// What must be undone when a buffer is destroyed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Holding {
    /// What it takes of the device's memory.
    pub(super) charge: u64,
    /// Where the sink holds a reference to it.
    pub(super) pinned_at: Option<DeviceAddr>,
}

/// Why work on a session failed.
#[derive(Debug)]
pub(super) enum Fault {
    /// COI's word, which may mean that the process is dead.
    Coi(Failure),
    Other(CoiError),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Coi(failure)
    }
}

impl From<CoiError> for Fault {
    fn from(error: CoiError) -> Self {
        Self::Other(error)
    }
}

impl Session {
    pub(super) fn new(api: Arc<HostApi>, process: raw::Process) -> Self {
        let (function, control, pipelines, buffers, used, libraries) = Default::default();
        Self { api, process, function, control, pipelines, buffers, used, libraries }
    }
}

/// Refuses for `function` a handle that is not listed, which the emulator would follow.
pub(super) fn check_listed(is_listed: bool, function: &'static str) -> Result<(), Failure> {
    if is_listed { Ok(()) } else { Err(Failure { function, status: Status::InvalidHandle }) }
}
