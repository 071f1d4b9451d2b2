//! Taking the checker's poison off a stack frame as the frame starts and ends.
//!
//! GCC resets only the shadow bytes of a frame's red zones, and of some variables in C. Without these
//! hooks, a local variable that was stale at a return would pass that on to later frames.

use std::arch::naked_asm;
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::asan::{GRANULE, has_mask};

use crate::access::hooks;
use crate::shadow;

/// No frame is larger. A function with options of its own may have anything in its frame pointer.
const MAX_FRAME: u64 = 1 << 30;

extern "C" fn reset(stack_pointer: u64, frame_pointer: u64) {
    if frame_pointer.wrapping_sub(stack_pointer) <= MAX_FRAME {
        let memory = shadow::memory();
        for (granule, shadow) in memory.poisoned(stack_pointer / GRANULE..frame_pointer / GRANULE) {
            if has_mask(shadow) {
                memory.byte(granule).store(0, Relaxed);
            }
        }
    }
}

hooks! {
    __tsan_func_entry: "mov rdi, rsp", "mov rsi, rbp" => reset;
    __tsan_func_exit: "mov rdi, rsp", "mov rsi, rbp" => reset;
}
