//! Where AddressSanitizer's instrumentation expects shadow memory on x86-64 Linux.
//!
//! Instrumented code finds the shadow byte of an address at `SHADOW.start + address / 8`. offsim
//! keeps a second byte for each eight, the byte mask, at the same offset in [`BYTE_MASKS`].

use std::io;
use std::ops::Range;

use crate::mapping::{Mapping, USER_ADDRESS_END};

/// The addresses of all shadow bytes. The compiler fixes them.
pub const SHADOW: Range<u64> = 0x7FFF_8000..0x1000_7FFF_8000;
/// The addresses of all byte masks.
pub const BYTE_MASKS: Range<u64> = SHADOW.end..SHADOW.end + (SHADOW.end - SHADOW.start);
/// The addresses above the shadow memory, where a program has its stacks, libraries and heap.
pub const HIGH_MEMORY: Range<u64> = BYTE_MASKS.end..USER_ADDRESS_END;

/// Maps [`SHADOW`] and [`BYTE_MASKS`], full of zeros, until the process ends. It does not allocate.
pub fn map_shadow() -> io::Result<()> {
    let mapping = Mapping::zeroed(SHADOW.start, BYTE_MASKS.end - SHADOW.start)?;
    mapping.keep_sparse();
    mapping.leak();
    Ok(())
}
