//! The frames of the functions that have called into this module, with the registers that debug
//! information needs to find their variables.

use std::ffi::{c_int, c_void};

use arrayvec::ArrayVec;

use crate::stack::is_in_this_module;

/// The most frames that [`callers`] lists.
const DEPTH: usize = 5;
/// DWARF's numbers for the registers that a call preserves: `rbx`, `rbp` and `r12` to `r15`.
const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
/// DWARF's number for `rsp`.
const STACK_POINTER: u16 = 7;
/// DWARF's number for `rdi`, in which a function gets its first argument.
pub const FIRST_ARGUMENT: u16 = 5;

/// A function that is waiting for a call to return.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The address that the call will return to.
    pub return_address: u64,
    /// The lowest address of the frame.
    pub stack_pointer: u64,
    /// The address just above the frame, which DWARF calls its canonical frame address.
    pub top: u64,
    preserved: [u64; PRESERVED.len()],
}

impl Frame {
    /// The value of the register that has this `number` in DWARF, unless the call may change it.
    pub fn register(&self, number: u16) -> Option<u64> {
        let preserved = || Some(self.preserved[PRESERVED.iter().position(|&it| it == number)?]);
        if number == STACK_POINTER { Some(self.stack_pointer) } else { preserved() }
    }
}

// The unwinder of the Itanium C++ ABI, which Rust's standard library links.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> u64;
}

/// The first few frames of this thread, from its innermost call into the module that this crate is
/// linked into outwards. It walks the stack, which takes microseconds.
pub fn callers() -> impl Iterator<Item = Frame> {
    outwards_from(|address| !is_in_this_module(address))
}

/// The first few frames, from the innermost whose return address `is_first`.
fn outwards_from(is_first: fn(u64) -> bool) -> impl Iterator<Item = Frame> {
    struct Walk {
        is_first: fn(u64) -> bool,
        /// The last one is there only to show where the one before it ends.
        frames: ArrayVec<Frame, { DEPTH + 1 }>,
    }

    /// # Safety
    /// `context` is the unwinder's, and `walk` points at a `Walk` that nothing else is using.
    unsafe extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: both are valid, as the caller promises. For the unwinder, a frame's canonical
        // address is that of the function which it has called.
        let (walk, return_address, stack_pointer) =
            unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        if walk.frames.is_empty() && !(walk.is_first)(return_address) {
            return 0;
        }
        if let Some(callee) = walk.frames.last_mut() {
            callee.top = stack_pointer;
        }
        // The frame beyond the outermost has no registers.
        let is_real = return_address != 0;
        // SAFETY: the unwinder saves each preserved register as it starts, and so knows where to
        // find it in every real frame.
        let read = |number: u16| unsafe { _Unwind_GetGR(context, number.into()) };
        let preserved = if is_real { PRESERVED.map(read) } else { [0; _] };
        walk.frames.push(Frame { return_address, stack_pointer, top: stack_pointer, preserved });
        // Any result but zero ends the walk.
        (walk.frames.is_full() || !is_real).into()
    }

    let mut walk = Walk { is_first, frames: ArrayVec::new() };
    // SAFETY: the unwinder hands `visit` its context and this pointer, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.frames.pop();
    walk.frames.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_variable_lies_in_one_frame_and_each_frame_ends_at_the_next() {
        let local = std::hint::black_box(0u64);
        let frames: Vec<_> = outwards_from(|_| true).collect();
        let address = (&raw const local).addr() as u64;
        let has_it = |frame: &&Frame| (frame.stack_pointer..frame.top).contains(&address);
        assert_eq!(frames.iter().filter(has_it).count(), 1);
        assert!(frames.windows(2).all(|pair| pair[0].top == pair[1].stack_pointer));
        assert_eq!(frames[0].register(FIRST_ARGUMENT), None);
    }

    #[test]
    fn the_first_caller_is_outside_this_module() {
        let caller = callers().next().map(|frame| frame.return_address);
        assert_eq!(caller, crate::stack::caller_of_this_module());
    }
}
