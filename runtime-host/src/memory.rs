//! The user's memory, as planners and the marshaller read it.

use std::ffi::CStr;

use offsim_domain::{ByteLen, HostAddr, HostMemory, Span};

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

    #[inline]
    fn append(&self, span: Span<HostAddr>, message: &mut Vec<u8>) {
        let len = span.len().as_usize();
        message.reserve(len);
        // SAFETY: whoever made `self` vouches for the range, and the room is reserved.
        unsafe {
            let (from, to) = (span.start().as_ptr::<u8>(), message.as_mut_ptr().add(message.len()));
            // Most values are one word, for which a call of `memcpy` costs more than the copy.
            if len == 8 {
                from.copy_to_nonoverlapping(to, 8);
            } else {
                from.copy_to_nonoverlapping(to, len);
            }
            message.set_len(message.len() + len);
        }
    }

    fn c_string_size(&self, at: HostAddr) -> ByteLen {
        // SAFETY: whoever made `self` vouches for the string.
        ByteLen::of(unsafe { CStr::from_ptr(at.as_ptr()) }.to_bytes_with_nul())
    }
}
