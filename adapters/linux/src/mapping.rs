//! Pages at fixed addresses, and files in memory.

use std::ffi::{CStr, c_void};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

/// The size of a page.
pub const PAGE: u64 = 4096;
/// A program's addresses are below this one, unless it asks for higher ones by number.
pub const USER_ADDRESS_END: u64 = 1 << 47;

const AT_FREE_ADDRESS: MapFlags = MapFlags::NORESERVE.union(MapFlags::FIXED_NOREPLACE);
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A new file in memory. It never takes the number of a standard stream that the program has
/// closed, or the program's output would go into it.
pub fn memory_file(name: &CStr) -> io::Result<OwnedFd> {
    Ok(fcntl_dupfd_cloexec(memfd_create(name, MemfdFlags::CLOEXEC)?, libc::STDERR_FILENO + 1)?)
}

/// Pages that are unmapped when this value is dropped. They take no memory until they are touched.
///
/// Each constructor fails with [`io::ErrorKind::AlreadyExists`] if any of the addresses is in use,
/// and none allocates.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, so any thread may unmap it.
unsafe impl Send for Mapping {}
// SAFETY: `&Mapping` gives out only a raw pointer, and never touches the pages.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps `len` bytes of `file` from `offset` on, at exactly `address`.
    ///
    /// The pages stay out of a forked child, which must not touch its parent's device, and out of
    /// a core dump, which would fill in every hole of the file.
    pub fn shared(file: BorrowedFd, offset: u64, len: u64, address: u64) -> io::Result<Self> {
        let flags = MapFlags::SHARED | AT_FREE_ADDRESS;
        // SAFETY: with `FIXED_NOREPLACE`, no existing mapping is replaced.
        let start =
            unsafe { mm::mmap(address as _, len as usize, READ_WRITE, flags, file, offset) }?;
        let mapping = Self::own(start, len, address)?;
        mapping.advise(Advice::LinuxDontFork)?;
        mapping.advise(Advice::LinuxDontDump)?;
        Ok(mapping)
    }

    /// Maps the first `len` bytes of `file` wherever there is room. As with [`Self::shared`], the
    /// pages stay out of a forked child and out of a core dump.
    pub fn shared_anywhere(file: BorrowedFd, len: u64) -> io::Result<Self> {
        let flags = MapFlags::SHARED | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
        let start =
            unsafe { mm::mmap(std::ptr::null_mut(), len as usize, READ_WRITE, flags, file, 0) }?;
        let mapping = Self::own(start, len, start.addr() as u64)?;
        mapping.advise(Advice::LinuxDontFork)?;
        mapping.keep_sparse();
        Ok(mapping)
    }

    /// Maps `len` bytes of zeros at exactly `address`, to be read and written.
    pub fn zeroed(address: u64, len: u64) -> io::Result<Self> {
        Self::anonymous(address, len, READ_WRITE)
    }

    /// Keeps the `len` bytes at `address` from all other use. Touching them faults.
    pub fn reserved(address: u64, len: u64) -> io::Result<Self> {
        Self::anonymous(address, len, ProtFlags::empty())
    }

    fn anonymous(address: u64, len: u64, access: ProtFlags) -> io::Result<Self> {
        let flags = MapFlags::PRIVATE | AT_FREE_ADDRESS;
        // SAFETY: with `FIXED_NOREPLACE`, no existing mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(address as _, len as usize, access, flags) }?;
        Self::own(start, len, address)
    }

    fn own(start: *mut c_void, len: u64, wanted: u64) -> io::Result<Self> {
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mapping = Self { start, len: len as usize };
        // A kernel that does not know `FIXED_NOREPLACE` picks another address instead of failing.
        if start.addr().get() as u64 == wanted {
            Ok(mapping)
        } else {
            Err(io::ErrorKind::AlreadyExists.into())
        }
    }

    /// Keeps a vast mapping, of which little is ever touched, out of core dumps and of huge pages.
    pub fn keep_sparse(&self) {
        // A kernel that lacks either feature refuses the advice, and has no need of it.
        let _ = self.advise(Advice::LinuxDontDump);
        let _ = self.advise(Advice::LinuxNoHugepage);
    }

    fn advise(&self, advice: Advice) -> io::Result<()> {
        // SAFETY: the pages are this mapping's own, and this file gives no advice that changes
        // what they hold.
        Ok(unsafe { mm::madvise(self.start.as_ptr().cast(), self.len, advice) }?)
    }

    /// The first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Keeps the pages mapped until the process ends.
    pub fn leak(self) {
        std::mem::forget(self);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's own. Only raw pointers to them were given out, and
        // whoever dereferences one must keep `self` alive.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// Whether this process has anything mapped at `address`. A signal handler may call this.
pub fn is_mapped(address: u64) -> bool {
    let mut residency = 0;
    // SAFETY: `mincore` does not touch the page, and writes one byte for it into `residency`.
    unsafe { libc::mincore((address & !(PAGE - 1)) as _, 1, &raw mut residency) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_replaces_no_other_and_ends_with_its_owner() {
        const ADDRESS: u64 = 0x3000_0000_0000;
        let mapping = Mapping::zeroed(ADDRESS, PAGE).unwrap();
        assert!(is_mapped(ADDRESS + 1));
        let refusal = Mapping::reserved(ADDRESS, PAGE).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::AlreadyExists);
        drop(mapping);
        assert!(!is_mapped(ADDRESS));
    }
}
