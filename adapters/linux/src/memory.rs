//! Reading memory that may not be there, in this process or another, without a fault.

use std::io;

use crate::process::thread_id;

/// Copies this process's bytes at `address` into `bytes`. A signal handler may call this.
///
/// The error satisfies [`is_bad_address`] if any of the bytes is unmapped or unreadable. Any other
/// error means that the system did not let us look.
pub fn read_own(address: u64, bytes: &mut [u8]) -> io::Result<()> {
    // The process's id would not do once the main thread has exited.
    read_process(thread_id(), address, bytes)
}

/// Copies the bytes that the process `pid` has at `address` into `bytes`. A signal handler may call
/// this. The errors are those of [`read_own`].
pub fn read_process(pid: u32, address: u64, bytes: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
    // SAFETY: the call writes only to `bytes`, and Linux checks the addresses that it reads.
    let len = unsafe {
        libc::process_vm_readv(pid.cast_signed(), &raw const local, 1, &raw const remote, 1, 0)
    };
    match usize::try_from(len) {
        Ok(len) if len == bytes.len() => Ok(()),
        Ok(_) => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        Err(_) => Err(io::Error::last_os_error()),
    }
}

/// Whether `error` says that some of the bytes were not there.
pub fn is_bad_address(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EFAULT)
}
