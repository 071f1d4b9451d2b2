//! Getting in front of an allocator that comes before this library in the load order.
//!
//! That is the C library's if only a library of the program is instrumented, and always on a
//! device. It may also be another, such as a preloaded jemalloc.

use std::arch::naked_asm;
use std::ffi::{CStr, c_int};

use offsim_linux::interpose::{definition, redirect};

use crate::heap::{Allocator, Block, entry_points};
use crate::next::Next;

/// The allocator that was in front. It has entry points of its own, because it may be a wrapper that
/// passes its calls on to the functions which this library exports.
static DISPLACED: Allocator = Allocator::new();

// SAFETY: this is the type of C++'s `operator new(size_t)`.
static NEW: Next<extern "C-unwind" fn(usize) -> Block> = unsafe { Next::new(c"_Znwm") };

/// The forms of `operator delete`. An allocator that defines them makes them the same as its `free`.
const DELETE: [&CStr; 8] = [
    c"_ZdlPv",
    c"_ZdaPv",
    c"_ZdlPvm",
    c"_ZdaPvm",
    c"_ZdlPvSt11align_val_t",
    c"_ZdaPvSt11align_val_t",
    c"_ZdlPvmSt11align_val_t",
    c"_ZdaPvmSt11align_val_t",
];

entry_points!(DISPLACED);

extern "C-unwind" fn new(len: usize) -> Block {
    // The allocator's own operator knows what to do when there is no memory.
    Some(DISPLACED.malloc(len)).filter(|block| !block.is_null()).unwrap_or_else(|| NEW.get()(len))
}

/// Makes the whole process allocate and free through this library, and says whether it now does.
///
/// # Safety
/// It is called only once.
pub(crate) unsafe fn get_in_front() -> bool {
    let module_of = |name| definition(name).map(|it| it.module);
    let (ours, allocator) = (module_of(c"__asan_init"), module_of(c"free"));
    if allocator == ours {
        return true;
    }
    let Allocator { malloc: first_malloc, free: first_free, .. } = &DISPLACED;
    // Blocks may be allocated here only once they are freed here, so freeing comes first.
    let functions = [
        (c"free", first_free.find_first(), free as *const ()),
        (c"realloc", DISPLACED.realloc.find_first(), realloc as _),
        (c"munmap", DISPLACED.munmap.find_first(), munmap as _),
        (c"malloc", first_malloc.find_first(), malloc as _),
        (c"calloc", DISPLACED.calloc.find_first(), calloc as _),
        (c"memalign", DISPLACED.memalign.find_first(), memalign as _),
        (c"aligned_alloc", module_of(c"memalign"), aligned_alloc as _),
        (c"posix_memalign", DISPLACED.posix_memalign.find_first(), posix_memalign as _),
    ];
    // An executable calls its own allocator directly.
    if allocator == Some(0) || (module_of(c"malloc_usable_size") != allocator && !wraps_libc()) {
        return false;
    }
    NEW.find_first();
    let deletes = DELETE.map(|name| (name, free as *const ()));
    let news = [c"_Znwm", c"_Znam"].map(|name| (name, new as *const ()));
    let operators =
        deletes.into_iter().chain(news).filter(|(name, _)| module_of(name) == allocator);
    let functions = functions.into_iter().filter(|&(_, module, _)| module != ours);
    functions.map(|(name, _, replacement)| (name, replacement)).chain(operators).all(
        // SAFETY: each replacement does what the function does, this library is never unloaded, and
        // nothing else redirects, since this runs once.
        |(name, replacement)| unsafe { redirect(name, replacement.addr() as u64) }.is_ok(),
    )
}

/// Whether the displaced allocator takes its blocks from the C library, which then knows their sizes.
fn wraps_libc() -> bool {
    const PROBE: usize = 100_000;
    // SAFETY: `mallinfo2` only reads the allocator's counters, under its locks.
    let in_use = || Some(unsafe { libc::mallinfo2() }).map_or(0, |it| it.uordblks + it.hblkhd);
    let (before, block) = (in_use(), DISPLACED.malloc.get()(PROBE));
    let growth = in_use().saturating_sub(before);
    // SAFETY: the same allocator has just made the block.
    unsafe { DISPLACED.free.get()(block) };
    (PROBE..2 * PROBE).contains(&growth)
}
