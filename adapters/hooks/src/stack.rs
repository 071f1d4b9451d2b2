//! The traps that compiled code keeps on its stack, which tell where its variables end.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{ALLOCA_END, GRANULE, is_ours};

use crate::next::next;
use crate::{shadow, start};

macro_rules! setters {
    ($($name:ident $trap:literal)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(traps: *mut u8, len: usize) {
            // SAFETY: compiled code passes the traps of its own frame.
            unsafe { traps.write_bytes($trap, len) }
        }
    )*};
}

setters! {
    __asan_set_shadow_00 0x00 __asan_set_shadow_01 0x01 __asan_set_shadow_02 0x02
    __asan_set_shadow_03 0x03 __asan_set_shadow_04 0x04 __asan_set_shadow_05 0x05
    __asan_set_shadow_06 0x06 __asan_set_shadow_07 0x07 __asan_set_shadow_f1 0xF1
    __asan_set_shadow_f2 0xF2 __asan_set_shadow_f3 0xF3 __asan_set_shadow_f5 0xF5
    __asan_set_shadow_f8 0xF8
}

/// Compiled code leaves at least 32 bytes after the block.
#[unsafe(no_mangle)]
extern "C" fn __asan_alloca_poison(first: u64, len: u64) {
    let end = first + len;
    shadow::trap(end / GRANULE).store((end % GRANULE) as u8, Relaxed);
    shadow::trap(end.div_ceil(GRANULE)).store(ALLOCA_END, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_allocas_unpoison(lowest: u64, highest: u64) {
    if lowest != 0 {
        shadow::clear(lowest / GRANULE..highest / GRANULE);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __asan_poison_stack_memory() {}

#[unsafe(no_mangle)]
extern "C" fn __asan_unpoison_stack_memory(first: u64, len: u64) {
    shadow::clear(first / GRANULE..(first + len) / GRANULE);
}

/// Frames that a jump or an exception leaves cannot clear their traps, so all are cleared first.
#[unsafe(no_mangle)]
extern "C" fn __asan_handle_no_return() {
    thread_local!(static BOUNDS: Cell<(u64, u64)> = const { Cell::new((0, 0)) });
    if BOUNDS.get() == (0, 0) {
        BOUNDS.set(bounds());
    }
    let (lowest, highest) = BOUNDS.get();
    let here = (&raw const lowest) as u64;
    // A signal handler or a coroutine may be on another stack.
    if (lowest..highest).contains(&here) {
        // Ours stay, since the frames that live on have some, and a scope clears them as it starts.
        let theirs =
            shadow::trapped(here / GRANULE..highest / GRANULE).filter(|&(_, trap)| !is_ours(trap));
        theirs.for_each(|(granule, _)| shadow::trap(granule).store(0, Relaxed));
    }
}

fn bounds() -> (u64, u64) {
    let (mut attributes, mut lowest, mut len) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (lowest as u64, lowest as u64 + len as u64)
}

/// A library that is not instrumented throws without telling.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut c_void) -> c_int {
    start::reserve();
    __asan_handle_no_return();
    // SAFETY: it is that function's type, and the conditions are the program's.
    unsafe {
        next!(_Unwind_RaiseException: unsafe extern "C-unwind" fn(*mut c_void) -> c_int)(exception)
    }
}
