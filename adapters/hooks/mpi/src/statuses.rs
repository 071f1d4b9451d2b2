//! The statuses of receives, which say how much has arrived.

use crate::library::{self, Mpi};

/// A list of statuses for MPI to fill: the program's, or else one of ours if the program wants none.
pub(crate) struct Statuses {
    address: u64,
    _own: Vec<[u64; 3]>,
}

impl Statuses {
    /// The list for a call that is `given` one of this `count`.
    pub(crate) fn new(given: u64, count: i32) -> Self {
        let is_ignored = library::find().is_some_and(|mpi| given == mpi.no_status) && count > 0;
        let mut own = vec![[0; 3]; if is_ignored { count.unsigned_abs() as usize } else { 0 }];
        Self { address: if is_ignored { own.as_mut_ptr() as u64 } else { given }, _own: own }
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    /// The number of bytes that the receive at this `position` has got.
    ///
    /// # Safety
    /// MPI has filled that status.
    pub(crate) unsafe fn arrived(&self, mpi: &Mpi, position: u64) -> u64 {
        // SAFETY: each word lies within the status, as that MPI's header lays it out.
        let word = |at: u64| unsafe { ((self.address + at) as *const u64).read_unaligned() };
        if mpi.is_open_mpi() {
            word(24 * position + 16)
        } else {
            // The lowest bit of the upper half says whether the receive was cancelled.
            let both = word(20 * position);
            both & u64::from(u32::MAX) | both >> 33 << 32
        }
    }
}
