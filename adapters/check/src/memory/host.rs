//! Reading the program's memory, which it may unmap at any time.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_linux::memory::{is_bad_address, read_own};

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// A copy of `bytes`, unless some of them are gone.
pub(crate) fn read(bytes: &Range<u64>) -> Option<Vec<u8>> {
    super::protection::lift(bytes);
    let mut copy = vec![0; (bytes.end - bytes.start) as usize];
    let outcome = read_own(bytes.start, &mut copy);
    if outcome.as_ref().is_err_and(|error| !is_bad_address(error)) {
        WAS_REFUSED.store(true, Relaxed);
    }
    outcome.ok().map(|()| copy)
}

/// Whether the system has ever refused a [`read`] of memory that may have been there.
pub(crate) fn was_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}
