//! The few facilities of the operating system that both sides use.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use offsim_ports::Access;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub(crate) const PAGE: u64 = 4096;

/// The signals by which a kernel crashes.
pub(crate) const FATAL_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP];

const AT_FREE_ADDRESS: MapFlags = MapFlags::NORESERVE.union(MapFlags::FIXED_NOREPLACE);

/// A new file in memory. It never takes the number of a standard stream that the program has
/// closed, or the program's output would land in it.
pub(crate) fn memory_file(name: &CStr) -> io::Result<OwnedFd> {
    Ok(fcntl_dupfd_cloexec(memfd_create(name, MemfdFlags::CLOEXEC)?, libc::STDERR_FILENO + 1)?)
}

/// Pages that are unmapped when this is dropped.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping is an address range, and lends out only raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps `len` bytes of `file` from `offset` on, at `address` exactly.
    ///
    /// The pages stay out of a forked child, which must not touch its parent's device, and out of
    /// a core dump, which would fill in every hole.
    pub(crate) fn shared(
        file: BorrowedFd,
        offset: u64,
        len: u64,
        address: u64,
    ) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::SHARED | AT_FREE_ADDRESS;
        // SAFETY: without `FIXED`, no existing mapping is replaced.
        let start = unsafe { mm::mmap(address as _, len as usize, access, flags, file, offset) }?;
        let mapping = Self::own(start, len)?;
        for advice in [Advice::LinuxDontFork, Advice::LinuxDontDump] {
            // SAFETY: this advice changes nothing that this process can see.
            unsafe { mm::madvise(start, mapping.len, advice) }?;
        }
        Ok(mapping)
    }

    /// Keeps the `len` bytes at `address` from all other use. Touching them faults.
    pub(crate) fn reserved(address: u64, len: u64) -> io::Result<Self> {
        let flags = MapFlags::PRIVATE | AT_FREE_ADDRESS;
        // SAFETY: without `FIXED`, no existing mapping is replaced.
        let start =
            unsafe { mm::mmap_anonymous(address as _, len as usize, ProtFlags::empty(), flags) }?;
        Self::own(start, len)
    }

    fn own(start: *mut c_void, len: u64) -> io::Result<Self> {
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { start, len: len as usize })
    }

    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these pages are ours, and whoever used them kept `self` alive.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// Whether this process has anything mapped at `address`.
pub(crate) fn is_mapped(address: u64) -> bool {
    let mut residency = 0;
    // SAFETY: `mincore` only inspects the page, and writes one byte for it.
    unsafe { libc::mincore((address & !(PAGE - 1)) as _, 1, &raw mut residency) == 0 }
}

pub(crate) type SignalHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Installs `handler` with these further `flags`, and returns the old action.
pub(crate) fn handle_signal(
    signal: c_int,
    handler: SignalHandler,
    flags: c_int,
) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and `handler` has the type that `SA_SIGINFO` needs.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | flags;
        libc::sigaction(signal, &raw const action, &raw mut earlier);
        earlier
    }
}

/// What the processor says of a page fault.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PageFault {
    pub(crate) address: u64,
    pub(crate) access: Access,
    pub(crate) instruction: u64,
}

impl PageFault {
    /// The fault behind a signal, unless the signal has another cause.
    ///
    /// # Safety
    /// The pointers are those that a [`SignalHandler`] was given.
    pub(crate) unsafe fn behind(
        info: *const libc::siginfo_t,
        context: *const c_void,
    ) -> Option<Self> {
        /// In the error code of an x86 page fault.
        const WRITE_BIT: i64 = 2;
        // SAFETY: the kernel passes a handler both structs, and they live until it returns.
        let (info, context) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
        let register = |index: c_int| context.uc_mcontext.gregs[index.cast_unsigned() as usize];
        let is_fault =
            info.si_signo == libc::SIGSEGV && (1..libc::SI_KERNEL).contains(&info.si_code);
        is_fault.then(|| Self {
            // SAFETY: such a signal carries an address.
            address: unsafe { info.si_addr() } as u64,
            access: if register(libc::REG_ERR) & WRITE_BIT == 0 {
                Access::Read
            } else {
                Access::Write
            },
            instruction: register(libc::REG_RIP).cast_unsigned(),
        })
    }
}
