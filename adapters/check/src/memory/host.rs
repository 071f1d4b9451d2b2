//! Reading the program's memory, which it may unmap at any time.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::section::Section;
use offsim_domain::{Address, HostAddr};
use offsim_linux::memory::{is_bad_address, read_own};

use super::{addresses, count, overlap};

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

/// The host's side of a copy that has just ended. Its bytes are known to be there, so they need no system call.
#[derive(Clone, Copy)]
pub(crate) struct Copied<'a>(&'a Section<HostAddr>);

impl<'a> Copied<'a> {
    /// # Safety
    /// The bytes of `section` are readable, and nothing writes to them, while it is borrowed.
    pub(crate) unsafe fn new(section: &'a Section<HostAddr>) -> Self {
        Self(section)
    }

    pub(crate) fn section(self) -> &'a Section<HostAddr> {
        self.0
    }

    /// Does as [`read`] for any `bytes`, but borrows them if they were all copied.
    pub(crate) fn read(self, bytes: &Range<u64>) -> Option<Cow<'a, [u8]>> {
        let extent = addresses(self.0.extent());
        if bytes.is_empty() || !self.0.shape().is_contiguous() || overlap(bytes, &extent) != *bytes
        {
            return read(bytes).map(Cow::Owned);
        }
        let start = HostAddr::new(bytes.start).as_ptr::<u8>();
        // SAFETY: the bytes lie in the section's one run, which `new` requires to be readable and unchanged for `'a`.
        Some(Cow::Borrowed(unsafe { std::slice::from_raw_parts(start, count(bytes)) }))
    }
}
