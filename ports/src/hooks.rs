//! The port between the hooks that instrumented code calls and the runtime in the same process.
//!
//! This module is internal to offsim, and any release may change it. The two are different shared
//! libraries, of one build, and everything that is defined here has C's layout.

use std::sync::atomic::AtomicU64;

use offsim_domain::check::shadow::{AccessHook, Intent, Mode};
use offsim_domain::order::Ranges;

/// Hears of an access: its first address, its length, the return address of its hook, and its mode.
pub type Watcher = extern "C" fn(u64, u64, u64, Mode);

/// Hears of an access of one size and mode: its address, its instruction's own slot if that has one, and the
/// return address of its hook.
pub type SizedWatcher = extern "C" fn(u64, Option<&'static Slot>, u64);

/// Where an instruction is in its walk along an array. Only the thread that has the turn uses it.
///
/// An access at `next` that lies below `end` cannot race, and needs no hook if it moves `next` past itself.
#[derive(Debug)]
#[repr(C, align(32))]
pub struct Slot {
    /// The address after the latest access.
    pub next: AtomicU64,
    /// The end of the elements that cannot race, or zero if there are none.
    pub end: AtomicU64,
    /// The return address of the hook that has those elements.
    pub caller: AtomicU64,
    /// How many bytes of the last such elements were used.
    pub used: AtomicU64,
}

/// The runtime's side of the connection.
#[derive(Debug)]
#[repr(C)]
pub struct Listener {
    /// Hears of each use of poisoned bytes, and of each `free`.
    pub poisoned: AccessHook,
    /// Hears of each access to a buffer while a kernel's footprint is wanted.
    pub traced: Watcher,
    /// Hears of every access, while races are looked for.
    pub watched: Watcher,
    /// Do the same more quickly, for a read and for a write of 1, 2, 4, 8 and 16 bytes.
    pub watched_by_size: [[SizedWatcher; 2]; 5],
    /// Hears of each buffer that MPI keeps after a call has returned.
    pub lent: extern "C" fn(&Loan<'_>),
    /// Hears of each use by MPI of memory that may be a device's.
    pub used_by_mpi: extern "C" fn(&Message<'_>),
    /// Gives the address that MPI gets in place of one that may be a device's.
    pub reach: extern "C" fn(u64) -> u64,
    /// Hears of all else.
    pub event: extern "C" fn(&Event),
}

/// The type of the runtime's function that the hooks connect by.
pub type Connect = extern "C" fn(sees_free: bool) -> Option<&'static Listener>;

/// Something that instrumented code does, other than a plain access.
#[derive(Clone, Copy, Debug)]
#[repr(C, u8)]
pub enum Event {
    /// An atomic operation is about to happen.
    BeforeAtomic(Atomic),
    /// It has happened.
    AfterAtomic(Atomic),
    /// A fence.
    Fence,
    /// MPI is done with the loans that have this key.
    Returned(u64),
    /// MPI may use a buffer in a way that the hooks do not see.
    UnseenMpi,
    /// A system call may be about to use some bytes, and would fail if their pages were protected.
    Exposed {
        /// The first byte.
        start: u64,
        /// The number of bytes.
        len: u64,
    },
    /// `malloc` has made a block. This and the rest are told only while races are looked for.
    Allocated {
        /// The block's address.
        start: u64,
        /// Its length.
        len: u64,
    },
    /// An iteration of a parallel loop starts.
    Iteration(Mark),
    /// The loop with this identity is over.
    EndOfLoop(u32),
    /// A loop of GCC's starts, whose last iteration leaves the value of a variable behind.
    LoopWithResult,
    /// A parallel loop starts whose iterations the compiler has not marked.
    UnseenLoop,
    /// The program asks for its thread's number, perhaps to pick memory of that thread's own.
    AsksForThread,
    /// The program asks for its team's number.
    AsksForTeam,
}

/// One buffer of one of MPI's operations.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Message<'a> {
    /// The memory, which is not empty.
    pub bytes: &'a Ranges,
    /// What MPI does with it.
    pub intent: Intent,
    /// The return address of the call.
    pub caller: u64,
}

/// Memory of the program's that MPI may use until a request is over.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Loan<'a> {
    /// A number that only the loans of the same operation have.
    pub key: u64,
    /// The memory.
    pub bytes: &'a Ranges,
    /// What MPI does with it.
    pub mode: Mode,
    /// The return address of the call that has started the operation.
    pub caller: u64,
}

/// An atomic operation.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Atomic {
    /// Its address.
    pub address: u64,
    /// Whether it loads.
    pub loads: bool,
    /// Whether it stores.
    pub stores: bool,
    /// Whether its ordering is at least `release`.
    pub releases: bool,
}

/// What the compiler puts at the start of an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Mark {
    /// A number that tells the loop from those around it.
    pub identity: u32,
    /// For a `simd` loop, how many iterations may run at once. It is zero for any other loop.
    pub lanes: u32,
    /// How many of the indices have a meaning.
    pub depth: u32,
    /// The index of each loop that is collapsed, the outermost first.
    pub indices: [i32; 3],
}
