//! The marks that make instrumented code call the checker, on either side.
//!
//! Each granule of eight bytes has two bytes of its own. The *trap* is AddressSanitizer's shadow:
//! compiled code calls a hook unless it is zero. The *mask* has a bit for each byte that the hook
//! must look at. It counts only while the trap is one of ours, since compiled code resets the traps
//! of its stack by itself.

use std::ops::Range;

/// The bytes that share a trap and a mask.
pub const GRANULE: u64 = 8;
/// The addresses of all traps.
pub const SHADOW: Range<u64> = 0x7FFF_8000..0x1000_7FFF_8000;
/// The addresses of all masks.
pub const BYTE_MASKS: Range<u64> = SHADOW.end..SHADOW.end + (SHADOW.end - SHADOW.start);

/// The trap of bytes that nothing wrote. A store needs no checker, nor does a load that has others.
pub const UNWRITTEN: u8 = 0xE1;
/// The trap of bytes that the other side has changed. A store needs no checker.
pub const STALE: u8 = 0xE2;
/// The trap of bytes whose every use is the checker's business.
pub const WATCHED: u8 = 0xE3;
/// The trap after a heap block, plus the bytes of the granule before that are not the block's.
pub const HEAP_END: u8 = 0xB0;
/// The trap after a block from `alloca`.
pub const ALLOCA_END: u8 = 0xCB;

/// What new device memory is filled with, so that a store is seen whoever makes it.
pub const FILLER: u8 = 0xA5;

/// Whether a trap has a mask.
#[inline]
pub fn is_ours(trap: u8) -> bool {
    matches!(trap, UNWRITTEN | STALE | WATCHED)
}

/// The numbers of the granules that have any of `bytes`. Each is its place among traps and masks.
#[inline]
pub fn granules(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / GRANULE..bytes.end.div_ceil(GRANULE)
}

/// The bits that `bytes` have in the mask of `granule`.
#[inline]
pub fn share(granule: u64, bytes: &Range<u64>) -> u8 {
    let below = |address: u64| (1u16 << address.saturating_sub(granule * GRANULE).min(GRANULE)) - 1;
    (below(bytes.end) & !below(bytes.start)) as u8
}

/// Where the object ends, if `trap` is that of `granule` and says so.
#[inline]
pub fn object_end(granule: u64, trap: u8) -> Option<u64> {
    const STACK_GAPS: [u8; 2] = [0xF2, 0xF3];
    let start = granule * GRANULE;
    match trap {
        1..=7 => Some(start + u64::from(trap)),
        _ if trap & !7 == HEAP_END => Some(start - u64::from(trap & 7)),
        _ => (trap == ALLOCA_END || STACK_GAPS.contains(&trap)).then_some(start),
    }
}

/// How instrumented code uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Usage {
    /// It loads a value.
    Load,
    /// It stores one, or fills a block.
    Store,
    /// It copies a block from there.
    Copy,
    /// It frees the memory.
    Free,
}

/// The function of the runtime's that hooks call: with an access's first address, its length, its
/// [`Usage`] and its return address. The result says whether the access is a finding.
pub type AccessHook = unsafe extern "C" fn(u64, u64, Usage, u64) -> bool;
/// The symbol of the runtime's `Option<AccessHook> (bool)`, which the hooks call as they are loaded. They
/// say whether they see each `free`.
pub const CONNECT: &std::ffi::CStr = c"offsim_check_connect";
