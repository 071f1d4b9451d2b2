//! This process's shadow memory, and what it says about the bytes of one access.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::asan::{
    GRANULE, RED_ZONE, ShadowMemory, TRACED, granules, has_mask, mask_of, untraced,
};
use offsim_linux::process::exit_immediately;

/// The status with which `offsim` itself ends when it cannot run a program.
const CANNOT_RUN: i32 = 125;

/// The shadow memory, which the first call maps. `malloc` may need it before any constructor runs.
#[inline]
pub(crate) fn memory() -> ShadowMemory {
    static MEMORY: OnceLock<ShadowMemory> = OnceLock::new();
    *MEMORY.get_or_init(|| ShadowMemory::map().unwrap_or_else(|cause| refuse(&cause)))
}

/// Compiled code reads shadow memory without asking, so the program cannot run without it.
#[cold]
fn refuse(cause: &std::io::Error) -> ! {
    let text = if cause.kind() == std::io::ErrorKind::AlreadyExists {
        "offsim: error: something else is at the addresses that a program from `offsim cc --check` \
         needs; use no other sanitizer, and if `ulimit -s` is unlimited, give it a large number\n"
    } else {
        "offsim: error: a program from `offsim cc --check` needs 32 TiB of address space; lift \
         `ulimit -v`\n"
    };
    // SAFETY: the call only reads `text`. `eprint!` could call `malloc`, which may be our caller.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    exit_immediately(CANNOT_RUN)
}

/// The `len` bytes from `start`.
#[inline]
pub(crate) fn bytes_at(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// Whether the `len` bytes from `start` lie in one granule that is traced, and has no other poison.
#[inline]
pub(crate) fn is_clean(start: u64, len: u64) -> bool {
    len <= GRANULE - start % GRANULE && memory().byte(start / GRANULE).load(Relaxed) == TRACED
}

/// The checker's poison on some bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Poison {
    /// The greatest shadow byte among the poisoned bytes, or zero if there are none.
    pub(crate) worst: u8,
    /// The number of poisoned bytes.
    pub(crate) count: u64,
}

impl Poison {
    #[inline]
    pub(crate) fn on(bytes: &Range<u64>) -> Self {
        let memory = memory();
        let masked = memory.poisoned(granules(bytes)).filter(|&(_, shadow)| has_mask(shadow));
        masked.fold(Self::default(), |poison, (granule, shadow)| {
            let mask =
                if shadow == RED_ZONE { u8::MAX } else { memory.mask(granule).load(Relaxed) };
            match u64::from((mask & mask_of(granule, bytes)).count_ones()) {
                0 => poison,
                count => Self { worst: poison.worst.max(shadow), count: poison.count + count },
            }
        })
    }
}

/// Poisons `bytes` with at least `shadow`, except where a granule has other poison than the checker's.
pub(crate) fn poison(bytes: &Range<u64>, shadow: u8) {
    let memory = memory();
    for granule in granules(bytes) {
        match untraced(memory.byte(granule).load(Relaxed)) {
            0 => memory.mask(granule).store(mask_of(granule, bytes), Relaxed),
            old if has_mask(old) && old != RED_ZONE => {
                memory.mask(granule).fetch_or(mask_of(granule, bytes), Relaxed);
            }
            _ => continue,
        }
        memory.byte(granule).fetch_max(shadow, Relaxed);
    }
}

/// Records that an object ends at `end`, and gives `shadow` to the first granule after it.
#[inline]
pub(crate) fn note_end(end: u64, shadow: u8) {
    let memory = memory();
    memory.byte(end / GRANULE).store((end % GRANULE) as u8, Relaxed);
    memory.byte(end.div_ceil(GRANULE)).store(shadow, Relaxed);
}
