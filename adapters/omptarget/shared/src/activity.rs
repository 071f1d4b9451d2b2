//! What each thread is doing in this library, so that a fault can be blamed on its directive.

use std::cell::Cell;
use std::ptr::NonNull;

/// Says where in the user's program a directive or a call of a routine is.
struct Place<'a>(&'a dyn Fn() -> String);

thread_local! {
    static CURRENT: Cell<Option<NonNull<Place<'static>>>> = const { Cell::new(None) };
}

/// Runs `body` as the directive or the routine that `place` describes.
#[inline]
pub fn during<T>(place: &dyn Fn() -> String, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<NonNull<Place<'static>>>);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let place = Place(place);
    let _outer = Restore(CURRENT.replace(Some(NonNull::from(&place).cast())));
    body()
}

/// Where this thread is in the user's program, if it is working in this library.
pub fn place() -> Option<String> {
    // SAFETY: `during` takes the pointer back before its `place` goes, so the call that set it is
    // still on this thread's stack.
    CURRENT.get().map(|place| (unsafe { place.as_ref() }.0)())
}
