//! Protecting pages of the host's, so that code which is not instrumented faults on them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::order::Ranges;
use offsim_linux::mapping::{PAGE, set_accessible};
use offsim_linux::sync::Mutex;

/// The pages that are protected. Nothing is freed under this lock, since `free` may want it.
static PAGES: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// The most runs of pages that are protected. Each costs two of the mappings that Linux allows a process.
const MAX_RUNS: usize = 4096;

/// Protects just `pages`, or as many of them as the system lets it.
///
/// # Safety
/// The pages are the program's own writable data, and none is of a stack. Each fault on one comes to [`lift`].
pub(crate) unsafe fn set(pages: Ranges) {
    lift_all();
    let mut runs = Vec::from(pages);
    runs.truncate(MAX_RUNS);
    runs.reserve(MAX_RUNS);
    let mut known = PAGES.lock();
    HAS_ANY.store(!runs.is_empty(), Relaxed);
    // SAFETY: an access to the pages only faults, and is repeated once they are open again.
    runs.retain(|run| unsafe { set_accessible(run, false) }.is_ok());
    std::mem::swap(&mut *known, &mut runs);
    drop(known);
}

/// Ends all protection.
pub(crate) fn lift_all() {
    lift(&(0..u64::MAX));
}

/// Ends the protection of the pages that have any of `bytes`, and says whether any had it. It does not allocate.
pub(crate) fn lift(bytes: &Range<u64>) -> bool {
    if !HAS_ANY.load(Relaxed) || bytes.is_empty() {
        return false;
    }
    let pages =
        bytes.start / PAGE * PAGE..bytes.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX);
    let (mut runs, mut has_any) = (PAGES.lock(), false);
    while let Some(at) = runs.iter().position(|it| it.start < pages.end && pages.start < it.end) {
        let run = runs.swap_remove(at);
        // With no room for both ends of the run, all of it is opened.
        let has_room = runs.capacity() - runs.len() >= 2;
        let opened = if has_room { super::overlap(&run, &pages) } else { run.clone() };
        runs.extend(
            [run.start..opened.start, opened.end..run.end].into_iter().filter(|it| !it.is_empty()),
        );
        // SAFETY: the pages could be read and written before. If they are unmapped since, the call only fails.
        _ = unsafe { set_accessible(&opened, true) };
        has_any = true;
    }
    HAS_ANY.store(!runs.is_empty(), Relaxed);
    has_any
}
