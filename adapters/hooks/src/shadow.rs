//! This process's marks. They are mapped by the time any hook runs.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use offsim_domain::check::shadow::{BYTE_MASKS, SHADOW};

#[inline]
pub(crate) fn trap(granule: u64) -> &'static AtomicU8 {
    // SAFETY: every address of the program's has a trap, which stays mapped.
    unsafe { AtomicU8::from_ptr((SHADOW.start + granule) as *mut u8) }
}

#[inline]
pub(crate) fn mask(granule: u64) -> &'static AtomicU8 {
    // SAFETY: as for traps.
    unsafe { AtomicU8::from_ptr((BYTE_MASKS.start + granule) as *mut u8) }
}

/// Those of `granules` whose traps are set, each with its trap.
#[inline]
pub(crate) fn trapped(mut granules: Range<u64>) -> impl Iterator<Item = (u64, u8)> {
    // SAFETY: as for one trap. The address is aligned.
    let eight = |first| unsafe { AtomicU64::from_ptr((SHADOW.start + first) as *mut u64) };
    std::iter::from_fn(move || {
        loop {
            while granules.start.is_multiple_of(8)
                && granules.start + 8 <= granules.end
                && eight(granules.start).load(Relaxed) == 0
            {
                granules.start += 8;
            }
            let granule = granules.next()?;
            if let value @ 1.. = trap(granule).load(Relaxed) {
                return Some((granule, value));
            }
        }
    })
}

/// Clears the traps of `granules`. Pages that have none stay untouched, and so take no memory.
pub(crate) fn clear(granules: Range<u64>) {
    trapped(granules).for_each(|(granule, _)| trap(granule).store(0, Relaxed));
}
