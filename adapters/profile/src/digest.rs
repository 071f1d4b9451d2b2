//! Telling whether two copies moved the same bytes, without keeping the bytes.

use std::hash::Hasher;

use offsim_domain::profile::SMALLEST_WASTE;
use offsim_domain::section::Section;
use offsim_domain::{HostAddr, Span};
use twox_hash::XxHash3_64;

/// A hash of all of a section's bytes, unless they are too few to count as waste.
///
/// # Safety
/// Each of the section's runs is readable, and nothing writes to it until this returns.
pub(crate) unsafe fn of(section: &Section<HostAddr>) -> Option<u64> {
    // SAFETY: `run` is one of the section's runs, or the extent of a section that is a single run.
    // Such bytes are readable and unchanged until this function returns, and no slice outlives it.
    let bytes = |run: Span<HostAddr>| unsafe {
        std::slice::from_raw_parts(run.start().as_ptr::<u8>(), run.len().as_usize())
    };
    (section.shape().bytes().get() >= SMALLEST_WASTE).then(|| {
        if section.shape().is_contiguous() {
            return XxHash3_64::oneshot(bytes(section.extent()));
        }
        let mut hasher = XxHash3_64::new();
        section.runs().for_each(|run| hasher.write(bytes(run)));
        hasher.finish()
    })
}
