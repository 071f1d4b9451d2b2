//! What each thread is doing in this library, so that a fault can be put in its place.

use std::cell::Cell;
use std::ptr::NonNull;

type Describe<'a> = dyn Fn() -> String + 'a;

thread_local! {
    static CURRENT: Cell<Option<NonNull<Describe<'static>>>> = const { Cell::new(None) };
}

/// Runs `body`. Meanwhile [`current`] gives what `describe` says.
#[inline]
pub(crate) fn during<T>(describe: &Describe<'_>, body: impl FnOnce() -> T) -> T {
    // SAFETY: only the lifetime changes, and the pointer is withdrawn before that ends. A panic
    // in between aborts the process.
    let describe = unsafe {
        std::mem::transmute::<NonNull<Describe<'_>>, NonNull<Describe<'static>>>(describe.into())
    };
    let outer = CURRENT.replace(Some(describe));
    let result = body();
    CURRENT.set(outer);
    result
}

/// Where in the user's program this thread is, if it is in this library.
pub(crate) fn current() -> Option<String> {
    // SAFETY: `during` is still on this thread's stack.
    CURRENT.get().map(|describe| unsafe { describe.as_ref() }())
}
