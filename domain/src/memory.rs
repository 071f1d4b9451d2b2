//! How planners read the user's memory, which this crate cannot do by itself.

use crate::{Address, ByteLen, HostAddr, Span};

/// Reads the host's memory, but only at addresses that the user's own clauses name.
pub trait HostMemory {
    /// Fills `bytes` from the memory at `from`.
    fn read(&self, from: HostAddr, bytes: &mut [u8]);

    /// Adds the bytes of `span` to `message`.
    #[inline]
    fn append(&self, span: Span<HostAddr>, message: &mut Vec<u8>) {
        let start = message.len();
        message.resize(start + span.len().as_usize(), 0);
        self.read(span.start(), &mut message[start..]);
    }

    /// The size of the C string at `at`, with its terminator.
    fn c_string_size(&self, at: HostAddr) -> ByteLen {
        let is_character = |&offset: &i64| {
            let mut byte = [0];
            self.read(at.wrapping_offset(offset), &mut byte);
            byte != [0]
        };
        ByteLen::new((0..i64::MAX).take_while(is_character).count() as u64 + 1)
    }

    /// The value of the pointer that is stored at `at`.
    #[inline]
    fn read_pointer(&self, at: HostAddr) -> HostAddr {
        let mut bytes = [0; 8];
        self.read(at, &mut bytes);
        HostAddr::new(u64::from_ne_bytes(bytes))
    }
}
