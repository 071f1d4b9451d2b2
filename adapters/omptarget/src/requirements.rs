//! What the program's binaries require of a device.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::fatal::Problem;

const REVERSE_OFFLOAD: u64 = 0x2;
const UNIFIED_SHARED_MEMORY: u64 = 0x8;
/// The clauses that OpenMP wants in every file of a program, or in none.
const CLAUSES: [(u64, &str); 3] = [
    (REVERSE_OFFLOAD, "reverse_offload"),
    (0x4, "unified_address"),
    (UNIFIED_SHARED_MEMORY, "unified_shared_memory"),
];

/// What a map clause does with data that has no copy on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    /// It makes one.
    Discrete,
    /// It makes one only if it says `close`.
    Shared,
}

#[derive(Debug, Default)]
pub(crate) struct Requirements {
    /// The clauses of the first `requires` that was registered, or 0.
    clauses: AtomicU64,
    has_new_binary: AtomicBool,
}

impl Requirements {
    /// Adds what one file requires.
    pub(crate) fn add(&self, clauses: u64) -> Result<(), Problem> {
        let Err(earlier) = self.clauses.compare_exchange(0, clauses, Relaxed, Relaxed) else {
            return Ok(());
        };
        match CLAUSES.iter().find(|(bit, _)| clauses != 0 && (clauses ^ earlier) & bit != 0) {
            None => Ok(()),
            Some((_, clause)) => Err(Problem::new(format!(
                "one part of the program requires {clause}, and another does not"
            ))
            .help(format!("put `#pragma omp requires {clause}` in every file that offloads"))),
        }
    }

    /// Notes a binary of clang 20 or later.
    pub(crate) fn add_new_binary(&self) {
        self.has_new_binary.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn memory(&self) -> Memory {
        let is_shared = self.clauses.load(Relaxed) & UNIFIED_SHARED_MEMORY != 0;
        if is_shared { Memory::Shared } else { Memory::Discrete }
    }

    /// The clause that only a unified device can meet, if there is one. Compilers leave the code of
    /// a reverse offload in the kernel, which must then reach the host's memory.
    #[inline]
    pub(crate) fn needing_unified(&self) -> Option<&'static str> {
        let clauses = self.clauses.load(Relaxed) & (REVERSE_OFFLOAD | UNIFIED_SHARED_MEMORY);
        CLAUSES.iter().find(|(bit, _)| clauses & bit != 0).map(|&(_, clause)| clause)
    }

    /// Whether `use_device_ptr` leaves a pointer to unmapped data alone, as OpenMP 5.1 says.
    /// Programs of older compilers count on a null pointer.
    pub(crate) fn keeps_unmapped_pointers(&self) -> bool {
        self.memory() == Memory::Shared || self.has_new_binary.load(Relaxed)
    }
}
