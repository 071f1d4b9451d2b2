//! What the hooks of an instrumented program tell the checker.
//!
//! The checker *poisons* the bytes whose use it wants to hear of, by setting their shadow memory.
//! Instrumented code looks there before each access, and calls a hook if it finds poison.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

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

/// What MPI does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Intent {
    /// It reads all of it.
    Read,
    /// It may write any of it. How much it has written is told afterwards.
    Reserve,
    /// It writes all of it.
    Write,
}

impl Intent {
    /// How the use can conflict with another.
    pub fn mode(self) -> Mode {
        if self == Self::Read { Mode::Read } else { Mode::Write }
    }
}

/// How an access can conflict with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Mode {
    /// An ordinary load.
    Read,
    /// An ordinary store.
    Write,
    /// An atomic load.
    AtomicRead,
    /// An atomic store or update.
    AtomicWrite,
}

impl Mode {
    /// Whether the access stores.
    #[inline]
    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    /// Whether the access is atomic.
    #[inline]
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRead | Self::AtomicWrite)
    }

    /// The atomic access that does the same.
    #[must_use]
    pub fn atomic(self) -> Self {
        if self.is_write() { Self::AtomicWrite } else { Self::AtomicRead }
    }

    /// Whether two such accesses of the same bytes need an order.
    pub fn conflicts_with(self, other: Self) -> bool {
        (self.is_write() || other.is_write()) && !(self.is_atomic() && other.is_atomic())
    }

    /// Whether this access conflicts with all that `earlier` does, so that it can stand for both.
    pub fn covers(self, earlier: Self) -> bool {
        self == earlier || self == Self::Write || earlier == Self::AtomicRead
    }
}

/// The function of the runtime's that the hooks call. It gets an access's first address, its length,
/// its [`Usage`] and its return address. It returns true if it need not hear of that instruction
/// again during this kernel, which is so once the access is a finding.
pub type AccessHook = extern "C" fn(u64, u64, Usage, u64) -> bool;

/// The symbol of the function in LLVM's runtime that the hooks call as they are loaded.
pub const CONNECT: &CStr = c"offsim_check_connect";
