//! The red zones that the compiler puts after the global variables of a device image.

use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::asan::{GLOBAL_END, GRANULE};

use crate::shadow;

/// The compiler's description of a global variable.
#[repr(C)]
struct Global {
    start: u64,
    len: u64,
    len_with_red_zone: u64,
    /// The variable's name, its place in the source and the like.
    unused: [u64; 5],
}

impl Global {
    fn poison(&self) {
        shadow::note_end(self.start + self.len, GLOBAL_END);
        let end = self.start + self.len_with_red_zone;
        for granule in (self.start + self.len).div_ceil(GRANULE)..end / GRANULE {
            shadow::memory().byte(granule).store(GLOBAL_END, Relaxed);
        }
    }

    fn unpoison(&self) {
        let end = self.start + self.len_with_red_zone;
        shadow::memory().clear(self.start / GRANULE..end / GRANULE);
    }
}

/// # Safety
/// `count` descriptions are at `first`, unless `count` is zero.
unsafe fn for_each(first: *const Global, count: usize, action: fn(&Global)) {
    // SAFETY: each index is below the number of descriptions.
    (0..count).for_each(|index| action(unsafe { &*first.add(index) }));
}

/// Defines the two forms of a hook. A module passes either an array or the bounds of a section.
macro_rules! hooks {
    ($of_array:ident, $of_section:ident => $action:path) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $of_array(first: *const Global, count: usize) {
            // SAFETY: the compiler passes its array of descriptions with their number.
            unsafe { for_each(first, count, $action) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $of_section(_flag: usize, first: *const Global, end: *const Global) {
            let count = (end.addr() - first.addr()) / size_of::<Global>();
            // SAFETY: the linker has put only descriptions between the bounds of the section.
            unsafe { for_each(first, count, $action) }
        }
    };
}

hooks!(__asan_register_globals, __asan_register_elf_globals => Global::poison);
hooks!(__asan_unregister_globals, __asan_unregister_elf_globals => Global::unpoison);
