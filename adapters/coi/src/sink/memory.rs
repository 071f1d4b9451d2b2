//! Copies to and from the sink's own memory, at addresses that the host cannot check.

use std::io;

use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::memory::{copy_own, is_bad_address};

/// Copies between the bytes at `packed` and those of `section`, and says whether all of the section
/// was there. A wrong address does not crash the sink.
///
/// # Safety
/// `packed` is valid for the section's size, and nothing else is using it or the section.
pub(super) unsafe fn copy(
    way: Way,
    packed: *mut u8,
    section: &Section<DeviceAddr>,
) -> io::Result<bool> {
    let mut packed = packed.expose_provenance() as u64;
    for run in section.runs() {
        let start = run.start().get();
        let (from, to) = if way == Way::ToDevice { (packed, start) } else { (start, packed) };
        // SAFETY: the destination is a part of `packed` or of the section, which nothing else uses.
        match unsafe { copy_own(from, to, run.len().as_usize()) } {
            Err(error) if is_bad_address(&error) => return Ok(false),
            copied => copied?,
        }
        packed += run.len().get();
    }
    Ok(true)
}
