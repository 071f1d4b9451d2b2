//! The planners' window on the user's memory.

use crate::{Address, HostAddr};

/// Reads the host's memory, at addresses that the user's own description names.
pub trait HostMemory {
    /// Fills `bytes` from the memory at `from`.
    fn read(&self, from: HostAddr, bytes: &mut [u8]);

    /// The value of the pointer that is stored at `at`.
    #[inline]
    fn read_pointer(&self, at: HostAddr) -> HostAddr {
        let mut bytes = [0; 8];
        self.read(at, &mut bytes);
        HostAddr::new(u64::from_ne_bytes(bytes))
    }
}
