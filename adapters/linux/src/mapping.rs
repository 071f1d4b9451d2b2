//! Pages at fixed addresses, and files in memory.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

/// The size of a page.
pub const PAGE: u64 = 4096;
/// A program's addresses are below this one, unless it asks for higher ones by number.
pub const USER_ADDRESS_END: u64 = 1 << 47;
/// Addresses at which neither Linux nor a sanitizer maps anything of its own accord, whatever the
/// limit on the stack.
pub const UNUSED_ADDRESSES: Range<u64> = 0x2F00_0000_0000..0x5000_0000_0000;

const AT_FREE_ADDRESS: MapFlags = MapFlags::NORESERVE.union(MapFlags::FIXED_NOREPLACE);
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A new file in memory, which can be mapped but not run as a program. It never takes the number of
/// a standard stream that the program has closed, or the program's output would go into it.
pub fn memory_file(name: &CStr) -> io::Result<OwnedFd> {
    create_memory_file(name, MemfdFlags::NOEXEC_SEAL)
}

/// Under `vm.memfd_noexec`, Linux must be told whether the file is to be run. Before 6.3 it refuses
/// to be told.
fn create_memory_file(name: &CStr, purpose: MemfdFlags) -> io::Result<OwnedFd> {
    let file = match memfd_create(name, MemfdFlags::CLOEXEC | purpose) {
        Err(Errno::INVAL) => memfd_create(name, MemfdFlags::CLOEXEC),
        file => file,
    };
    Ok(fcntl_dupfd_cloexec(file?, libc::STDERR_FILENO + 1)?)
}

/// A file with no name that holds `program`, and can be run through its path in `/proc`.
///
/// It is in memory, unless the system forbids running such files. Then it is a temporary file.
pub fn program_file(name: &CStr, program: &[u8]) -> io::Result<File> {
    let mut file = match create_memory_file(name, MemfdFlags::EXEC) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut options = File::options();
            options.write(true).custom_flags(libc::O_TMPFILE).mode(0o700).open(std::env::temp_dir())
        }
        file => file.map(File::from),
    }?;
    file.write_all(program)?;
    // Linux runs no file that is open for writing.
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Makes `file` this long. The new part takes no memory until it is written.
pub fn grow_file(file: BorrowedFd, len: u64) -> io::Result<()> {
    // Growing a file past this limit would raise a signal that ends the program.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(ftruncate(file, len)?)
}

/// The most mappings that a process may have, if the system says.
pub fn max_count() -> Option<usize> {
    std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()
}

/// Keeps the pages that have any of `bytes` in memory, or ends that. It fails beyond `ulimit -l`.
pub fn set_locked(bytes: Range<u64>, is_locked: bool) -> io::Result<()> {
    let (start, len) = (bytes.start as *mut _, (bytes.end - bytes.start) as usize);
    // SAFETY: neither call changes a byte, and the system checks the range.
    Ok(unsafe {
        if is_locked { rustix::mm::mlock(start, len) } else { rustix::mm::munlock(start, len) }
    }?)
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
        // SAFETY: the pages are this mapping's own, and no caller passes advice that changes
        // what they hold.
        Ok(unsafe { mm::madvise(self.start.as_ptr().cast(), self.len, advice) }?)
    }

    /// The first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// The mapping's addresses.
    #[inline]
    pub fn addresses(&self) -> Range<u64> {
        let start = self.start.addr().get() as u64;
        start..start + self.len as u64
    }

    /// The address and the length of the bytes at `offsets`, if the mapping has them.
    fn part(&self, offsets: &Range<u64>) -> io::Result<(*mut c_void, usize)> {
        let len = offsets.end.checked_sub(offsets.start).filter(|_| offsets.end <= self.len as u64);
        let start = self.start.as_ptr().wrapping_add(offsets.start as usize);
        Ok((start.cast(), len.ok_or(io::ErrorKind::InvalidInput)? as usize))
    }

    /// Lets the pages at `offsets` be read and written, or makes any access to them fault. A signal
    /// handler may call this.
    ///
    /// # Safety
    /// No Rust reference points into pages that are made to fault.
    pub unsafe fn set_accessible(
        &self,
        offsets: Range<u64>,
        is_accessible: bool,
    ) -> io::Result<()> {
        let (start, len) = self.part(&offsets)?;
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        let access = if is_accessible { access } else { MprotectFlags::empty() };
        // SAFETY: `part` has checked that the pages are this mapping's, and the caller knows that
        // no reference needs them.
        Ok(unsafe { mm::mprotect(start, len, access) }?)
    }

    /// Frees the pages at `offsets` of a [shared](Self::shared) mapping's file. They read as zeros
    /// afterwards, in every process.
    ///
    /// # Safety
    /// No Rust reference points into the pages, through this mapping or another.
    pub unsafe fn free_pages(&self, offsets: Range<u64>) -> io::Result<()> {
        let (start, len) = self.part(&offsets)?;
        // SAFETY: `part` has checked that the pages are this mapping's, and the caller knows that
        // no reference sees them change.
        Ok(unsafe { mm::madvise(start, len, Advice::LinuxRemove) }?)
    }

    /// Shows the pages at `offsets` of the [shared](Self::shared) mapping `source` at the same
    /// offsets of this one too.
    ///
    /// # Safety
    /// No Rust reference points into that part of this mapping.
    pub unsafe fn mirror(&self, source: &Self, offsets: Range<u64>) -> io::Result<()> {
        let ((from, len), (to, _)) = (source.part(&offsets)?, self.part(&offsets)?);
        // SAFETY: with an old size of 0, the call maps the pages a second time and leaves the first
        // mapping. It replaces only a part of this mapping to which the caller knows no reference.
        unsafe { mm::mremap_fixed(from, 0, len, MremapFlags::MAYMOVE, to) }?;
        Ok(())
    }

    /// Makes the pages at `offsets` change places with as many at the offset `other`. They keep their protection, and
    /// need not be faulted in again. After a failure, both are where they were.
    ///
    /// # Safety
    /// The two ranges do not overlap, and nothing uses either meanwhile. No Rust reference points into them.
    pub unsafe fn swap(&self, offsets: Range<u64>, other: u64) -> io::Result<()> {
        let (first, len) = self.part(&offsets)?;
        let (second, _) = self.part(&(other..other.saturating_add(len as u64)))?;
        // SAFETY: each move goes to a range that is this function's own, or that the move before has left empty. Linux puts
        // nothing else there, since it chooses addresses far from those that a `Mapping` asks for.
        unsafe {
            let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
            let spare = mm::mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::empty(), flags)?;
            let shift =
                |from, to| mm::mremap_fixed(from, len, len, MremapFlags::MAYMOVE, to).map(drop);
            shift(first, spare).inspect_err(|_| _ = mm::munmap(spare, len))?;
            shift(second, first).inspect_err(|_| _ = shift(spare, first))?;
            shift(spare, second)
                .inspect_err(|_| _ = shift(first, second).and_then(|()| shift(spare, first)))?;
        }
        Ok(())
    }

    /// Makes the pages at `offsets` [reserved](Self::reserved), whatever they were.
    ///
    /// # Safety
    /// No Rust reference points into the pages.
    pub unsafe fn reserve_again(&self, offsets: Range<u64>) -> io::Result<()> {
        let (start, len) = self.part(&offsets)?;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: `part` has checked that the pages which are replaced are this mapping's, and the
        // caller knows that no reference needs them.
        unsafe { mm::mmap_anonymous(start, len, ProtFlags::empty(), flags) }?;
        Ok(())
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

/// Gives back to the system the private pages that have any of `addresses`. They read as zeros
/// afterwards.
///
/// # Safety
/// Zeroing those whole pages breaks nothing that Rust code relies on.
pub unsafe fn discard_private_pages(addresses: Range<u64>) -> io::Result<()> {
    let start = addresses.start / PAGE * PAGE;
    let len = addresses.end.saturating_sub(start) as usize;
    // SAFETY: the advice only zeroes the pages, which the caller allows.
    Ok(unsafe { mm::madvise(start as _, len, Advice::LinuxDontNeed) }?)
}

/// Whether this process has anything mapped at `address`. A signal handler may call this.
pub fn is_mapped(address: u64) -> bool {
    let mut residency = 0;
    // SAFETY: `mincore` does not touch the page, and writes one byte for it into `residency`.
    unsafe { libc::mincore((address & !(PAGE - 1)) as _, 1, &raw mut residency) == 0 }
}

/// Makes whole `pages` of this process readable and writable, or else neither.
///
/// # Safety
/// The pages hold only data. Whatever uses one while it is closed can recover from the fault.
pub unsafe fn set_accessible(pages: &Range<u64>, is_accessible: bool) -> io::Result<()> {
    use rustix::mm::{MprotectFlags, mprotect};
    let access = if is_accessible {
        MprotectFlags::READ | MprotectFlags::WRITE
    } else {
        MprotectFlags::empty()
    };
    // SAFETY: no code runs from the pages, and the caller deals with the faults.
    Ok(unsafe { mprotect(pages.start as *mut _, (pages.end - pages.start) as usize, access) }?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes this thread's `memfd_create` fail as under `vm.memfd_noexec=2` in Linux 6.3, where a
    /// caller must rule out running the file.
    fn forbid_executable_memory_files() {
        let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
        let mut steps = [
            load(std::mem::offset_of!(libc::seccomp_data, nr) as u32),
            step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_memfd_create.try_into().unwrap(), 0, 3),
            load(std::mem::offset_of!(libc::seccomp_data, args) as u32 + 8),
            step(libc::BPF_JMP | libc::BPF_JSET, libc::MFD_NOEXEC_SEAL, 1, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES.cast_unsigned(), 0, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        ];
        let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        let mode = u64::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the call only reads the filter, and only restricts this thread.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) }, 0);
    }

    #[test]
    fn a_program_file_runs_whether_or_not_it_may_be_in_memory() {
        let run = || {
            let file = program_file(c"test", b"#!/bin/sh\nexit 7").unwrap();
            let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
            // Another test's child may briefly have inherited the file while it was being written.
            let attempts = std::iter::repeat_with(|| std::process::Command::new(&path).status());
            let is_busy = |error: &io::Error| error.kind() == io::ErrorKind::ExecutableFileBusy;
            let status = attempts.take(10_000).find(|status| !status.as_ref().is_err_and(is_busy));
            assert_eq!(status.unwrap().unwrap().code(), Some(7));
            std::fs::read_link(path).unwrap().to_string_lossy().contains("memfd:")
        };
        run();
        let is_in_memory = std::thread::spawn(move || {
            forbid_executable_memory_files();
            run()
        });
        assert!(!is_in_memory.join().unwrap());
    }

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
