//! Noticing that the calling thread is about to run out of stack.

use std::cell::Cell;

/// A stack with no limit counts as having this many bytes.
const MAX_STACK: u64 = 256 << 20;
/// The bytes that are kept free for reporting the problem.
const RESERVE: u64 = 256 << 10;

/// Whether the caller is in the last part of its thread's stack. On a coroutine's stack, it never is.
pub(crate) fn is_nearly_full() -> bool {
    thread_local!(static LAST_PART: Cell<Option<[u64; 2]>> = const { Cell::new(None) });
    let bounds = LAST_PART.get().unwrap_or_else(last_part);
    LAST_PART.set(Some(bounds));
    (bounds[0]..bounds[1]).contains(&((&raw const bounds).addr() as u64))
}

#[cold]
fn last_part() -> [u64; 2] {
    let stack = offsim_linux::stack::thread_stack().unwrap_or_default();
    let lowest = stack.start.max(stack.end.saturating_sub(MAX_STACK));
    [lowest, lowest + RESERVE.min((stack.end - stack.start) / 2)]
}
