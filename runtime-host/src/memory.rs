//! The user's memory, as planners and the marshaller read it.

use std::ffi::CStr;

use offsim_domain::{ByteLen, HostAddr, HostMemory, Span};

/// The memory of this process.
#[derive(Debug)]
pub struct RawMemory(());

impl RawMemory {
    /// A view of this process's memory.
    ///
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
        // SAFETY: `new` requires every range that is read to be readable. `bytes` is borrowed
        // exclusively, so the two do not overlap.
        unsafe { from.as_ptr::<u8>().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
    }

    #[inline]
    fn append(&self, span: Span<HostAddr>, message: &mut Vec<u8>) {
        let len = span.len().as_usize();
        message.reserve(len);
        // SAFETY: `new` requires the range to be readable. `reserve` has made room for `len` more
        // bytes, and the copy initialises them all.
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
        // SAFETY: `new` requires every range that is read, here the whole string, to be readable.
        ByteLen::of(unsafe { CStr::from_ptr(at.as_ptr()) }.to_bytes_with_nul())
    }
}
