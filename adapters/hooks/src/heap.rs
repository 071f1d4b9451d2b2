//! The allocator's functions, which note where each block ends, and tell the checker when it is freed.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::check::shadow::Usage;
use offsim_linux::asan::{GRANULE, HEAP_END, granules};
use offsim_ports::hooks::Event;

use crate::next::Next;
use crate::shadow::{self, Poison, bytes_at};
use crate::{checker, libraries};

pub(crate) type Block = *mut c_void;

/// Whether blocks may be freed behind this library's back. The end of such a block must not be
/// noted, because the note would stay and seem to cut a later block short.
pub(crate) static MISSES_FREES: AtomicBool = AtomicBool::new(false);

/// The allocator that follows this library in the load order.
pub(crate) static NEXT: Allocator = Allocator::new();

/// The functions of an allocator. Its methods are those functions, with the checker's additions.
pub(crate) struct Allocator {
    pub(crate) malloc: Next<extern "C" fn(usize) -> Block>,
    pub(crate) calloc: Next<extern "C" fn(usize, usize) -> Block>,
    pub(crate) memalign: Next<extern "C" fn(usize, usize) -> Block>,
    pub(crate) posix_memalign: Next<extern "C" fn(&mut Block, usize, usize) -> c_int>,
    pub(crate) realloc: Next<unsafe extern "C" fn(Block, usize) -> Block>,
    pub(crate) free: Next<unsafe extern "C" fn(Block)>,
    pub(crate) munmap: Next<unsafe extern "C" fn(Block, usize) -> c_int>,
}

impl Allocator {
    pub(crate) const fn new() -> Self {
        // SAFETY: each field's type is the C library's prototype of the function with its name.
        unsafe {
            Self {
                malloc: Next::new(c"malloc"),
                calloc: Next::new(c"calloc"),
                memalign: Next::new(c"memalign"),
                posix_memalign: Next::new(c"posix_memalign"),
                realloc: Next::new(c"realloc"),
                free: Next::new(c"free"),
                munmap: Next::new(c"munmap"),
            }
        }
    }

    pub(crate) fn find(&self) {
        self.malloc.find();
        self.calloc.find();
        self.memalign.find();
        self.posix_memalign.find();
        self.realloc.find();
        self.free.find();
        self.munmap.find();
    }

    #[inline]
    pub(crate) fn malloc(&self, len: usize) -> Block {
        with_end(len, |len| self.malloc.get()(len))
    }

    pub(crate) fn calloc(&self, count: usize, size: usize) -> Block {
        with_end(count.saturating_mul(size), |len| self.calloc.get()(1, len))
    }

    pub(crate) fn memalign(&self, align: usize, len: usize) -> Block {
        with_end(len, |len| self.memalign.get()(align, len))
    }

    pub(crate) fn posix_memalign(&self, place: &mut Block, align: usize, len: usize) -> c_int {
        let mut status = 0;
        with_end(len, |len| {
            status = self.posix_memalign.get()(place, align, len);
            if status == 0 { *place } else { std::ptr::null_mut() }
        });
        status
    }

    /// # Safety
    /// `block` is null, or is a live block of this allocator's that nothing uses afterwards.
    pub(crate) unsafe fn realloc(&self, block: Block, len: usize, caller: u64) -> Block {
        // SAFETY: this function requires a null or live block, as `bytes_of` does.
        let old = unsafe { bytes_of(block) };
        if len == 0 || Poison::on(&old).count == 0 {
            forget(&old, caller);
            // SAFETY: the block is null or live, and this call is its last use.
            let resize = |len| unsafe { self.realloc.get()(block, len) };
            return if len == 0 { within_allocator(|| resize(0)) } else { with_end(len, resize) };
        }
        // Stale bytes stay stale in their new place. The checker needs to see both blocks at once.
        let moved = self.malloc(len);
        if !moved.is_null() {
            let kept = len.min((old.end - old.start) as usize);
            libraries::expose(&old);
            // SAFETY: both blocks are live, so they are apart, and each has at least `kept` bytes.
            unsafe { moved.copy_from_nonoverlapping(block, kept) };
            checker::tell(&bytes_at(old.start, kept as u64), Usage::Move, moved as u64);
            // SAFETY: the block is live, and this call is its last use.
            unsafe { self.free(block, caller) };
        }
        moved
    }

    /// # Safety
    /// `block` is null, or is a live block of this allocator's that nothing uses afterwards.
    #[inline]
    pub(crate) unsafe fn free(&self, block: Block, caller: u64) {
        // SAFETY: the block is null or live until the second call, which is its last use.
        unsafe {
            forget(&bytes_of(block), caller);
            within_allocator(|| self.free.get()(block));
        }
    }

    /// # Safety
    /// Nothing uses the `len` bytes at `first` afterwards.
    pub(crate) unsafe fn munmap(&self, first: Block, len: usize, caller: u64) -> c_int {
        // The checker removes its own poison. A vast range has no other that is worth a search.
        checker::tell(&bytes_at(first as u64, len as u64), Usage::Free, caller);
        // SAFETY: the program has no further use for these pages.
        unsafe { self.munmap.get()(first, len) }
    }
}

/// Runs a `call` of the allocator. MPI's transports intercept its requests for pages, and take locks there.
#[inline]
fn within_allocator<T>(call: impl FnOnce() -> T) -> T {
    shadow::memory().mailbox().while_allocating(call)
}

/// Has `allocate` make a block with a granule to spare, whose shadow byte says where `len` bytes end.
#[inline]
fn with_end(len: usize, allocate: impl FnOnce(usize) -> Block) -> Block {
    let padded = len.saturating_add(2 * GRANULE as usize - 1) & !(GRANULE as usize - 1);
    let block = within_allocator(|| allocate(padded));
    if !block.is_null() && !MISSES_FREES.load(Relaxed) {
        let end = block as u64 + len as u64;
        shadow::note_end(end, HEAP_END | (end.wrapping_neg() % GRANULE) as u8);
        checker::announce_if_watched(&Event::Allocated { start: block as u64, len: len as u64 });
    }
    block
}

/// # Safety
/// `block` is null, or is a live block of the process's allocator.
#[inline]
unsafe fn bytes_of(block: Block) -> Range<u64> {
    // SAFETY: `malloc_usable_size` takes null and any live block.
    bytes_at(block as u64, unsafe { libc::malloc_usable_size(block) } as u64)
}

/// Takes all poison off memory that is about to have another use.
#[inline]
fn forget(bytes: &Range<u64>, caller: u64) {
    if !bytes.is_empty() {
        checker::tell(bytes, Usage::Free, caller);
        shadow::memory().clear(granules(bytes));
    }
}

/// Defines the C functions of `$allocator`, each with these attributes.
macro_rules! entry_points {
    ($allocator:ident $(, #[$attribute:meta])?) => {
        $(#[$attribute])?
        extern "C" fn malloc(len: usize) -> Block {
            $allocator.malloc(len)
        }

        $(#[$attribute])?
        extern "C" fn calloc(count: usize, size: usize) -> Block {
            $allocator.calloc(count, size)
        }

        $(#[$attribute])?
        extern "C" fn memalign(align: usize, len: usize) -> Block {
            $allocator.memalign(align, len)
        }

        $(#[$attribute])?
        extern "C" fn aligned_alloc(align: usize, len: usize) -> Block {
            $allocator.memalign(align, len)
        }

        $(#[$attribute])?
        extern "C" fn posix_memalign(place: &mut Block, align: usize, len: usize) -> c_int {
            $allocator.posix_memalign(place, align, len)
        }

        // The functions that free memory first add their return address to their arguments.

        #[unsafe(naked)]
        $(#[$attribute])?
        extern "C" fn realloc() {
            unsafe extern "C" fn body(block: Block, len: usize, caller: u64) -> Block {
                // SAFETY: C lets a program pass only null or a live block, which it then gives up.
                unsafe { $allocator.realloc(block, len, caller) }
            }
            naked_asm!("mov rdx, [rsp]", "jmp {}", sym body)
        }

        #[unsafe(naked)]
        $(#[$attribute])?
        extern "C" fn free() {
            unsafe extern "C" fn body(block: Block, caller: u64) {
                // SAFETY: C lets a program pass only null or a live block, which it then gives up.
                unsafe { $allocator.free(block, caller) }
            }
            naked_asm!("mov rsi, [rsp]", "jmp {}", sym body)
        }

        #[unsafe(naked)]
        $(#[$attribute])?
        extern "C" fn munmap() {
            unsafe extern "C" fn body(first: Block, len: usize, caller: u64) -> c_int {
                // SAFETY: a program that calls `munmap` gives these pages up.
                unsafe { $allocator.munmap(first, len, caller) }
            }
            naked_asm!("mov rdx, [rsp]", "jmp {}", sym body)
        }
    };
}

pub(crate) use entry_points;

entry_points!(NEXT, #[unsafe(no_mangle)]);
