//! All that the checker knows about one process, which it keeps under one lock.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::DeviceAddr;
use offsim_domain::check::Kind;
use offsim_domain::operation::Operation;

use crate::detectors::bounds::Overrun;
use crate::detectors::coherence;
use crate::detectors::crashes::RunningCopy;
use crate::detectors::unwritten::PendingLoads;
use crate::detectors::waits::{History, Running};
use crate::draft::Draft;
use crate::model::{Buffer, Device};
use crate::order::strands::Presence;

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) devices: BTreeMap<u32, Device>,
    pub(crate) buffer_count: u64,
    /// The operation that each thread is working on, by the thread's handle.
    pub(crate) operations: BTreeMap<u64, Arc<Operation>>,

    // The state of the detectors.
    /// There is none unless the program is instrumented.
    pub(crate) coherence: Option<coherence::Detector>,
    pub(crate) stale_reads: coherence::StaleReads,
    pub(crate) pending_loads: PendingLoads,
    pub(crate) overruns: Vec<Overrun>,
    pub(crate) running_copies: Vec<RunningCopy>,
    pub(crate) history: History,
    /// The stamp of each operation of MPI's that is not over, by the key of its loans.
    pub(crate) loans: HashMap<u64, u64>,
    /// The operations that may conflict with others, and are not over, each by its address.
    pub(crate) running: HashMap<usize, (Running, Option<Queued>)>,
}

/// What is known of an operation that waits on a stream, beyond its place in the order.
#[derive(Debug)]
pub(crate) struct Queued {
    /// The handle of the thread that has issued it, which is not the one that will run it.
    pub(crate) issuer: u64,
    pub(crate) _presence: Presence,
}

impl State {
    pub(crate) fn device(&mut self, number: u32) -> &mut Device {
        self.devices.entry(number).or_default()
    }

    /// The live buffer that has the byte at `address` of a device.
    pub(crate) fn buffer_at(&mut self, device: u32, address: DeviceAddr) -> Option<Arc<Buffer>> {
        self.device(device).buffers.holding(address).cloned()
    }

    /// Takes the poison off the host's bytes that no pending operation has any more.
    pub(crate) fn lift_guards(&mut self) {
        if let Some(coherence) = &mut self.coherence {
            coherence.keep_guards(self.history.guarded());
        }
    }

    /// Forgets all uses of the host's `bytes`, which are about to be another object's.
    pub(crate) fn forget_uses(&mut self, bytes: &Range<u64>) {
        if self.history.has_any(bytes) {
            self.history.forget(bytes);
            self.lift_guards();
        }
    }

    /// Completes a finding about `buffer` with what only its device knows.
    pub(crate) fn complete(&mut self, (mut draft, buffer): coherence::Found) -> Draft {
        let finding = &mut draft.finding;
        // A kernel also reaches globals, and whatever lies behind attached pointers.
        if finding.kind == Kind::StaleHost
            && finding.kernels.is_empty()
            && draft.routine_write.is_none()
        {
            finding.kernels.extend(self.device(buffer.device).last_kernel_with(&buffer).cloned());
        }
        draft
    }
}
