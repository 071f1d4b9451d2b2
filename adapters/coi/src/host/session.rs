//! The handles of one process. COI is given only handles that are *listed* here, and each listed
//! handle is live.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::DeviceAddr;
use offsim_ports::CoiError;

use crate::checked::{Failure, HostApi, Status};
use crate::raw;

#[derive(Debug)]
pub(super) struct Session {
    pub(super) api: Arc<HostApi>,
    pub(super) process: raw::Process,
    /// The sink's run function. It is set as the process starts.
    pub(super) function: raw::Function,
    /// The pipeline for this backend's own requests. It is set as the process starts.
    pub(super) control: raw::Pipeline,
    pub(super) pipelines: HashSet<raw::Pipeline>,
    pub(super) buffers: HashMap<BufferId, BufferRecord>,
    /// The sum of the buffers' charges.
    pub(super) used: u64,
    pub(super) libraries: HashSet<raw::Library>,
}

/// Names one of COI's buffers among all that this process ever makes. COI's own handle would not
/// do: it is an address, which COI gives to another buffer once the first is destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BufferId(u64);

/// A live buffer of COI's.
#[derive(Clone, Copy, Debug)]
pub(super) struct BufferRecord {
    pub(super) handle: raw::Buffer,
    pub(super) size: u64,
    /// How much of the device's memory it is counted as taking.
    pub(super) charge: u64,
    /// Its address in the sink, if the sink holds a reference to it.
    pub(super) pinned_at: Option<DeviceAddr>,
}

/// Why work on a session failed.
#[derive(Debug)]
pub(super) enum SessionError {
    /// COI has refused a call, which may mean that the process is dead.
    Coi(Failure),
    Other(CoiError),
}

impl From<Failure> for SessionError {
    fn from(failure: Failure) -> Self {
        Self::Coi(failure)
    }
}

impl From<CoiError> for SessionError {
    fn from(error: CoiError) -> Self {
        Self::Other(error)
    }
}

impl Session {
    pub(super) fn new(api: Arc<HostApi>, process: raw::Process) -> Self {
        let (function, control, pipelines, buffers, used, libraries) = Default::default();
        Self { api, process, function, control, pipelines, buffers, used, libraries }
    }

    /// Lists a buffer that COI has just made.
    pub(super) fn list_buffer(&mut self, handle: raw::Buffer, size: u64, charge: u64) -> BufferId {
        static BUFFERS: AtomicU64 = AtomicU64::new(0);
        let id = BufferId(BUFFERS.fetch_add(1, Relaxed));
        self.buffers.insert(id, BufferRecord { handle, size, charge, pinned_at: None });
        self.used += charge;
        id
    }

    /// The buffer that is to be passed to `function`, unless it is destroyed or another process's.
    pub(super) fn buffer(
        &self,
        id: BufferId,
        function: &'static str,
    ) -> Result<BufferRecord, Failure> {
        self.buffers.get(&id).copied().ok_or(Failure { function, status: Status::InvalidHandle })
    }
}

/// Refuses to pass `function` a handle that is not listed. The emulator would follow it blindly.
pub(super) fn check_listed(is_listed: bool, function: &'static str) -> Result<(), Failure> {
    if is_listed { Ok(()) } else { Err(Failure { function, status: Status::InvalidHandle }) }
}
