//! What each thread is doing in this library, so that a fault or a step can be put in its place.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::construct::Construct;

/// A construct, or a call of a routine.
#[derive(Clone, Copy)]
pub(crate) struct Activity<'a> {
    /// Says where in the user's program it is.
    pub(crate) place: &'a dyn Fn() -> String,
    /// The construct, once its items are read, and only if it is watched.
    pub(crate) construct: Option<&'a Construct<'a>>,
}

thread_local! {
    static CURRENT: Cell<Option<NonNull<Activity<'static>>>> = const { Cell::new(None) };
}

impl Activity<'_> {
    /// Runs `body` as this activity. A panic in it aborts the process.
    #[inline]
    pub(crate) fn during<T>(&self, body: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(NonNull::from(self).cast()));
        let result = body();
        CURRENT.set(outer);
        result
    }

    /// Shows `inspect` what this thread is doing, if it is in this library.
    pub(crate) fn with_current<T>(inspect: impl FnOnce(Option<&Activity<'_>>) -> T) -> T {
        // SAFETY: `during` is still on this thread's stack, and the borrow cannot leave `inspect`.
        inspect(CURRENT.get().map(|activity| unsafe { activity.as_ref() }))
    }
}
