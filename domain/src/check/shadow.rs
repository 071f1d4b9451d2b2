//! What the hooks of an instrumented program tell the checker.
//!
//! The checker *poisons* the bytes whose use it wants to hear of, by setting their shadow memory.
//! Instrumented code looks there before each access, and calls a hook if it finds poison.

use std::ffi::CStr;

/// What new device memory is filled with, so that a store shows even if no hook sees it.
pub const FILLER: u8 = 0xA5;

/// How a program uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Usage {
    /// The program loads a value.
    Load,
    /// The program stores a value, or fills a block.
    Store,
    /// The program copies a block from there.
    Copy,
    /// The program frees the memory.
    Free,
    /// `realloc` moves the contents to a new block, whose address the hook gets instead of a caller.
    Move,
}

/// The function of the runtime's that the hooks call. It gets an access's first address, its length,
/// its [`Usage`] and its return address. It returns true if it need not hear of that instruction
/// again during this kernel, which is so once the access is a finding.
pub type AccessHook = extern "C" fn(u64, u64, Usage, u64) -> bool;

/// The symbol of the runtime's `fn(bool) -> Option<AccessHook>`, which the hooks call as they are
/// loaded. The argument says whether they hear of every `free`.
pub const CONNECT: &CStr = c"offsim_check_connect";
