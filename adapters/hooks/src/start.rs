//! What happens as each instrumented module is loaded.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::{checker, heap, locked, replace, shadow, stack, writers};

/// The constructor of each instrumented source file calls this.
#[unsafe(no_mangle)]
extern "C" fn __asan_init() {
    static SEES_FREE: OnceLock<bool> = OnceLock::new();
    let sees_free = *SEES_FREE.get_or_init(|| {
        shadow::memory();
        heap::NEXT.find();
        stack::RAISE_EXCEPTION.find();
        // SAFETY: the `OnceLock` runs this closure once, and only this closure redirects functions.
        let is_in_front = unsafe {
            writers::wrap();
            replace::get_in_front()
        };
        heap::MISSES_FREES.store(!is_in_front, Relaxed);
        is_in_front
    });
    locked::forget();
    checker::connect(sees_free);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_version_mismatch_check_v8() {}
