//! Following unwritten bytes through a block copy, such as the assignment of a struct.
//!
//! Such a copy is harmless by itself. The destination is poisoned in its turn, and a load from it
//! is told to the checker as a load from the source, which is the variable that the user must map.

use std::cell::Cell;
use std::ops::Range;

use offsim_domain::check::shadow::FILLER;
use offsim_linux::asan::UNWRITTEN;

use crate::shadow::{self, Poison, bytes_at};

/// How many copies each thread remembers.
const REMEMBERED: usize = 8;

#[derive(Clone, Copy)]
struct Copied {
    from: u64,
    to: u64,
    len: u64,
}

thread_local! {
    /// The latest is the first.
    static LATEST: Cell<[Copied; REMEMBERED]> =
        const { Cell::new([Copied { from: 0, to: 0, len: 0 }; REMEMBERED]) };
}

/// Notes that `source`, of which nothing was written, is being copied to `to`.
#[cold]
pub(crate) fn note(source: &Range<u64>, to: u64) {
    let len = source.end - source.start;
    let from = origin(source).map_or(source.start, |origin| origin.start);
    let mut latest = LATEST.get();
    let replaced = latest.iter().position(|it| it.to == to).unwrap_or(REMEMBERED - 1);
    latest[..=replaced].rotate_right(1);
    latest[0] = Copied { from, to, len };
    LATEST.set(latest);
    shadow::poison(&bytes_at(to, len), UNWRITTEN);
}

/// The bytes of which `bytes` are a copy, if those are still poisoned.
pub(crate) fn origin(bytes: &Range<u64>) -> Option<Range<u64>> {
    let has_them = |it: &Copied| it.to <= bytes.start && bytes.end <= it.to + it.len;
    let Copied { from, to, .. } = LATEST.get().into_iter().find(has_them)?;
    let len = bytes.end - bytes.start;
    Some(bytes_at(from + (bytes.start - to), len)).filter(|it| Poison::on(it).count == len)
}

/// Whether `bytes`, which the program reads, start with what unwritten memory is filled with. Poison
/// on a kernel's stack outlives its frame, and code that is not instrumented may store there.
pub(crate) fn hold_filler(bytes: &Range<u64>) -> bool {
    bytes.clone().take(16).all(|address| {
        // SAFETY: the program itself reads this byte at the place that called the hook, and the
        // byte is poisoned, so it is in a buffer, on a stack or in a heap block.
        unsafe { (address as *const u8).read_volatile() == FILLER }
    })
}
