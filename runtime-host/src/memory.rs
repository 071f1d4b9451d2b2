//! The user's memory, as planners and the marshaller read it.

use offsim_domain::{HostAddr, HostMemory};

/// The memory of this process.
#[derive(Debug)]
pub struct RawMemory(());

impl RawMemory {
    /// # Safety
    /// Every range that is read through the result is readable at that time.
    #[inline]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl HostMemory for RawMemory {
    #[inline]
    fn read(&self, from: HostAddr, bytes: &mut [u8]) {
        // SAFETY: whoever made `self` vouches for the range.
        unsafe { from.as_ptr::<u8>().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
    }
}
