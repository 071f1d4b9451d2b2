//! The calling thread's stack: the calls that are on it, and the addresses that it may use.

use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;

/// The most calls that a [`Stack`] holds.
const DEPTH: usize = 24;

/// A call stack. For each call it has the address of one byte of the calling instruction, which
/// debug information turns into the line of that call.
///
/// Once [`Stack::prepare`] has run, a signal handler may capture one.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    addresses: [u64; DEPTH],
    len: usize,
}

impl Stack {
    /// Loads the unwinder, which takes the loader's lock. The first capture would otherwise do it.
    pub fn prepare() {
        return_addresses(&mut [null_mut()]).count();
    }

    /// This thread's stack from the instruction that has just faulted outwards.
    pub fn of_fault(instruction: u64) -> Self {
        Self::outwards_from(instruction, instruction)
    }

    /// This thread's stack from the call that will return to `address` outwards.
    pub fn of_call(address: u64) -> Self {
        Self::outwards_from(address, address.wrapping_sub(1))
    }

    /// This thread's stack from its innermost call into the module that this crate is linked into.
    pub fn of_caller() -> Option<Self> {
        let mut stack = Self { addresses: [0; DEPTH], len: 0 };
        let mut buffer = [null_mut(); 128];
        for (place, address) in stack.addresses.iter_mut().zip(outside_this_module(&mut buffer)) {
            (*place, stack.len) = (address.wrapping_sub(1), stack.len + 1);
        }
        (stack.len > 0).then_some(stack)
    }

    /// A stack of this one instruction, for when unwinding is impossible.
    pub fn only(instruction: u64) -> Self {
        Self { addresses: [instruction; DEPTH], len: 1 }
    }

    /// `first`, and then the calls that the unwinder lists after `listed`.
    fn outwards_from(listed: u64, first: u64) -> Self {
        let mut buffer = [null_mut(); 2 * DEPTH];
        let callers = return_addresses(&mut buffer).skip_while(|&address| address != listed);
        let mut stack = Self::only(first);
        for (place, address) in stack.addresses[1..].iter_mut().zip(callers.skip(1)) {
            (*place, stack.len) = (address.wrapping_sub(1), stack.len + 1);
        }
        stack
    }

    /// The addresses, innermost first.
    pub fn addresses(&self) -> &[u64] {
        &self.addresses[..self.len]
    }
}

/// Where this thread's innermost call into the module that this crate is linked into will return
/// to. It walks the stack, which takes microseconds.
pub fn caller_of_this_module() -> Option<u64> {
    outside_this_module(&mut [null_mut(); 128]).next()
}

/// A call into the module that this crate is linked into, which is under way on this thread.
#[derive(Debug, Default)]
pub struct Call(OnceCell<u64>);

impl Call {
    /// The call's return address, or zero if that cannot be found. Only the first use walks the stack.
    pub fn caller(&self) -> u64 {
        *self.0.get_or_init(|| caller_of_this_module().unwrap_or(0))
    }
}

/// The return addresses on this thread's stack, from the innermost call into this module outwards.
fn outside_this_module(buffer: &mut [*mut c_void]) -> impl Iterator<Item = u64> {
    let is_ours = |frame: &u64| is_in_this_module(*frame);
    // A sanitizer's wrapper of `backtrace` may come first.
    return_addresses(buffer).skip_while(move |frame| !is_ours(frame)).skip_while(is_ours)
}

/// Whether `address` is in the code of the module that this crate is linked into.
pub(crate) fn is_in_this_module(address: u64) -> bool {
    unsafe extern "C" {
        // The linker defines these two at the start of each module and at the end of its code.
        static __ehdr_start: u8;
        static _etext: u8;
    }
    ((&raw const __ehdr_start).addr()..(&raw const _etext).addr()).contains(&(address as usize))
}

/// The return addresses on this thread's stack, innermost first, as far as `buffer` holds them.
fn return_addresses(buffer: &mut [*mut c_void]) -> impl Iterator<Item = u64> {
    let capacity = i32::try_from(buffer.len()).unwrap_or(i32::MAX);
    // SAFETY: `backtrace` writes at most `capacity` pointers, which `buffer` can hold.
    let len = unsafe { libc::backtrace(buffer.as_mut_ptr(), capacity) };
    buffer.iter().take(len.cast_unsigned() as usize).map(|address| address.addr() as u64)
}

/// The stack pointer. The frames of all that the caller goes on to call lie below it.
#[inline(always)]
#[expect(clippy::inline_always, reason = "a frame of its own would lie lower than the caller's")]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: the instruction only copies a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// The part of this thread's stack that lies below `top`. A thread's first call is slow, and allocates.
pub fn stack_below(top: u64) -> Range<u64> {
    known_stack().start.min(top)..top
}

/// Whether `address` is on this thread's stack. A thread's first call is slow, and allocates.
pub fn is_on_own_stack(address: u64) -> bool {
    known_stack().contains(&address)
}

fn known_stack() -> Range<u64> {
    thread_local!(static ENDS: Cell<[u64; 2]> = const { Cell::new([0; 2]) });
    if ENDS.get() == [0; 2] {
        ENDS.set(thread_stack().map_or([u64::MAX; 2], |stack| [stack.start, stack.end]));
    }
    ENDS.get()[0]..ENDS.get()[1]
}

/// The addresses that this thread's stack may use, unless the system cannot say. It is slow on the
/// main thread, and it allocates.
pub fn thread_stack() -> Option<Range<u64>> {
    let (mut attributes, mut lowest, mut len) = (MaybeUninit::uninit(), null_mut(), 0);
    // SAFETY: the first call initialises `attributes` if it returns 0, and only then do the other
    // two read and destroy them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(lowest.addr() as u64..(lowest.addr() + len) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_variable_is_on_the_threads_stack() {
        let local = 0u8;
        assert!(thread_stack().unwrap().contains(&((&raw const local).addr() as u64)));
    }

    #[test]
    fn a_stack_starts_at_the_call_that_was_asked_for() {
        let caller = caller_of_this_module().unwrap();
        let stack = Stack::of_call(caller);
        assert_eq!(stack.addresses()[0], caller - 1);
        assert!(!crate::modules::executable().code.contains(&caller));
    }
}
