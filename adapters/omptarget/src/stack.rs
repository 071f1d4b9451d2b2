//! Noticing that the calling thread is about to run out of stack.

use std::cell::Cell;
use std::mem::MaybeUninit;

/// A stack with no limit counts as having this many bytes.
const MOST: usize = 256 << 20;
/// The room that is kept for saying so.
const RESERVE: usize = 256 << 10;

/// Whether the caller is in the last part of its thread's stack. On a coroutine's, it never is.
pub(crate) fn is_nearly_full() -> bool {
    thread_local!(static LAST_PART: Cell<Option<[usize; 2]>> = const { Cell::new(None) });
    let bounds = LAST_PART.get().unwrap_or_else(last_part);
    LAST_PART.set(Some(bounds));
    (bounds[0]..bounds[1]).contains(&(&raw const bounds).addr())
}

#[cold]
fn last_part() -> [usize; 2] {
    let (mut attributes, mut lowest, mut len) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if they were filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    let end = lowest.addr() + len.saturating_sub(MOST);
    [end, end + RESERVE.min(len / 2)]
}
