//! What the program's `requires` directives demand of a device.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::Error;

bitflags::bitflags! {
    /// The clauses of `requires` that OpenMP wants in every file of a program, or in none.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Requires: u8 {
        /// A kernel may run a region on the host.
        const REVERSE_OFFLOAD = 1;
        /// A pointer has the same value on the host and on a device.
        const UNIFIED_ADDRESS = 1 << 1;
        /// A kernel may use any of the host's memory.
        const UNIFIED_SHARED_MEMORY = 1 << 2;
    }
}

impl Requires {
    /// The name of the first of these clauses, as the user writes it.
    fn first_name(self) -> Option<String> {
        self.iter_names().next().map(|(name, _)| name.to_lowercase())
    }
}

/// What a map clause does with data that has no copy on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The clause makes a copy.
    Discrete,
    /// The kernel uses the host's bytes, unless the clause says `close`.
    Shared,
}

/// What all of the program's files require.
#[derive(Debug)]
pub struct Requirements(AtomicU8);

/// No file has said anything yet. This is no valid set of clauses.
const UNSTATED: u8 = 1 << 7;

impl Default for Requirements {
    fn default() -> Self {
        Self(AtomicU8::new(UNSTATED))
    }
}

impl Requirements {
    /// Adds what one file requires, unless that differs from what an earlier file has required.
    pub fn add(&self, clauses: Requires) -> Result<(), Error> {
        let earlier = self.0.compare_exchange(UNSTATED, clauses.bits(), Relaxed, Relaxed).err();
        let conflict =
            earlier.and_then(|it| (Requires::from_bits_truncate(it) ^ clauses).first_name());
        conflict.map_or(Ok(()), |clause| Err(Error::ConflictingRequirement(clause)))
    }

    #[inline]
    fn clauses(&self) -> Requires {
        Requires::from_bits_truncate(self.0.load(Relaxed))
    }

    /// What the program's map clauses do.
    #[inline]
    pub fn memory(&self) -> Memory {
        let is_shared = self.clauses().contains(Requires::UNIFIED_SHARED_MEMORY);
        if is_shared { Memory::Shared } else { Memory::Discrete }
    }

    /// A clause that only a unified device can meet, if the program has one. Compilers leave the
    /// code of a reverse offload in the kernel, which must then reach the host's memory.
    #[inline]
    pub fn needing_unified_device(&self) -> Option<String> {
        let clauses = self.clauses() - Requires::UNIFIED_ADDRESS;
        if clauses.is_empty() { None } else { clauses.first_name() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_must_agree_and_the_error_names_the_clause() {
        let (requirements, shared) = (Requirements::default(), Requires::UNIFIED_SHARED_MEMORY);
        assert_eq!(requirements.memory(), Memory::Discrete);
        assert_eq!([shared, shared].map(|it| requirements.add(it)), [Ok(()), Ok(())]);
        let conflict = Error::ConflictingRequirement("unified_shared_memory".into());
        assert_eq!(requirements.add(Requires::empty()), Err(conflict));
        assert_eq!(requirements.memory(), Memory::Shared);
    }

    #[test]
    fn unified_addresses_need_no_unified_device() {
        let needs = |clauses| {
            let requirements = Requirements::default();
            requirements.add(clauses).unwrap();
            requirements.needing_unified_device()
        };
        assert_eq!(needs(Requires::UNIFIED_ADDRESS), None);
        assert_eq!(needs(Requires::REVERSE_OFFLOAD).as_deref(), Some("reverse_offload"));
    }
}
