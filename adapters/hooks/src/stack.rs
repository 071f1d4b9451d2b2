//! The poison that compiled code keeps on its stack, which tells the checker where variables end.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::asan::{ALLOCA_END, GRANULE, SHADOW, has_mask};
use offsim_linux::stack::thread_stack;

use crate::next::Next;
use crate::shadow;

pub(crate) static RAISE_EXCEPTION: Next<unsafe extern "C-unwind" fn(*mut c_void) -> c_int> =
    // SAFETY: this is the function's type in the Itanium C++ ABI.
    unsafe { Next::new(c"_Unwind_RaiseException") };

/// Defines the functions by which compiled code gives one value to many shadow bytes of its frame.
macro_rules! setters {
    ($($name:ident $value:literal)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(first_shadow_byte: u64, count: u64) {
            set_shadow(first_shadow_byte - SHADOW.start, count, $value);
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

fn set_shadow(first: u64, count: u64, value: u8) {
    let shadow_bytes = shadow::memory().byte(first).as_ptr();
    // SAFETY: the granules are those of the calling function's frame, so their shadow bytes are
    // mapped. The frame is starting or ending, so no other thread uses them.
    unsafe { libc::memset(shadow_bytes.cast(), value.into(), count as usize) };
}

/// Compiled code leaves at least 32 bytes after the block.
#[unsafe(no_mangle)]
extern "C" fn __asan_alloca_poison(first: u64, len: u64) {
    shadow::note_end(first + len, ALLOCA_END);
}

#[unsafe(no_mangle)]
extern "C" fn __asan_allocas_unpoison(lowest: u64, highest: u64) {
    if lowest != 0 {
        shadow::memory().clear(lowest / GRANULE..highest / GRANULE);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __asan_poison_stack_memory() {}

#[unsafe(no_mangle)]
extern "C" fn __asan_unpoison_stack_memory(first: u64, len: u64) {
    shadow::memory().clear(first / GRANULE..(first + len) / GRANULE);
}

/// A frame that a jump or an exception leaves cannot remove its poison, so this removes that of all
/// frames first.
#[unsafe(no_mangle)]
extern "C" fn __asan_handle_no_return() {
    thread_local!(static BOUNDS: Cell<(u64, u64)> = const { Cell::new((0, 0)) });
    if BOUNDS.get() == (0, 0) {
        BOUNDS.set(thread_stack().map_or((0, 0), |stack| (stack.start, stack.end)));
    }
    let (memory, (lowest, highest)) = (shadow::memory(), BOUNDS.get());
    let here = (&raw const lowest) as u64;
    // A signal handler or a coroutine may be on another stack.
    if (lowest..highest).contains(&here) {
        // The checker's poison stays, because frames that live on have some. A variable that later
        // takes a dead frame's place clears it as its scope starts.
        for (granule, shadow) in memory.poisoned(here / GRANULE..highest / GRANULE) {
            if !has_mask(shadow) {
                memory.byte(granule).store(0, Relaxed);
            }
        }
    }
}

/// A library that is not instrumented throws without calling [`__asan_handle_no_return`].
///
/// # Safety
/// `exception` is an exception object that is ready to be thrown.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut c_void) -> c_int {
    __asan_handle_no_return();
    // SAFETY: the unwinder's function gets the exception object that was meant for it.
    unsafe { RAISE_EXCEPTION.get()(exception) }
}
