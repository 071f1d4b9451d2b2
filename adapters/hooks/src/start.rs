//! What happens as each instrumented module is loaded.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_linux::modules;

use crate::{checker, heap, locked, mpi, readers, replace, shadow, stack, writers};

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
    if checker::is_connected() && has_new_modules() {
        // SAFETY: constructors run under the loader's lock, or before the program has threads.
        unsafe {
            readers::wrap();
            offsim_mpi::wrap(&mpi::Monitor);
        }
    }
}

/// Whether the process's modules differ from those at the last call. A module has many source files.
fn has_new_modules() -> bool {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let mut sum = 0u64;
    modules::find_map(|module| {
        sum = sum.wrapping_add(module.base());
        None::<()>
    });
    LAST.swap(sum, Relaxed) != sum
}

#[unsafe(no_mangle)]
extern "C" fn __asan_version_mismatch_check_v8() {}
