//! Copies to and from the sink's own memory, at addresses that the host cannot check.

use std::io;

use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, DeviceAddr};

/// Copies between the bytes at `packed` and those of `section`, and tells whether they all are
/// memory. Linux does the copying, so a wrong address is no crash.
///
/// # Safety
/// `packed` is valid for the section's size, and nothing else is using the section.
pub(super) unsafe fn copy(
    way: Way,
    mut packed: *mut u8,
    section: &Section<DeviceAddr>,
) -> io::Result<bool> {
    let call = if way == Way::ToDevice { libc::process_vm_writev } else { libc::process_vm_readv };
    let this_process = std::process::id().cast_signed();
    for run in section.runs() {
        let (mut at, mut left) = (run.start().get() as usize, run.len().as_usize());
        // Linux stops short at 2 GiB, and before a page that faults.
        while left != 0 {
            let near = libc::iovec { iov_base: packed.cast(), iov_len: left };
            let far = libc::iovec { iov_base: at as _, iov_len: left };
            // SAFETY: the caller vouches for the near side, and Linux checks the far one.
            let moved = unsafe { call(this_process, &raw const near, 1, &raw const far, 1, 0) };
            let Ok(moved) = usize::try_from(moved) else {
                let error = io::Error::last_os_error();
                return if error.raw_os_error() == Some(libc::EFAULT) {
                    Ok(false)
                } else {
                    Err(error)
                };
            };
            (packed, at, left) = (packed.wrapping_add(moved), at + moved, left - moved);
        }
    }
    Ok(true)
}
