//! What a device has seen of one run of a kernel.

use serde::{Deserialize, Serialize};

use super::conflict::Conflict;
use super::frame::Frame;
use super::shadow::Mode;
use crate::order::Ranges;

bitflags::bitflags! {
    /// What the checker asks a device to find out about its next kernel.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Inquiry: u8 {
        /// Which bytes of the buffers the kernel reads and writes.
        const FOOTPRINT = 1;
        /// Which of its accesses race.
        const RACES = 1 << 1;
    }
}

/// A device's answer to an [`Inquiry`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KernelReport {
    /// What each instruction has accessed.
    pub footprint: Vec<Accessed>,
    /// The first race of each pair of instructions, in the order in which they were found.
    pub races: Vec<RacingAccess>,
    /// Why the search for races was not complete.
    pub gaps: Vec<Gap>,
}

/// All the bytes that one instruction has accessed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Accessed {
    /// The instruction.
    pub frame: Option<Frame>,
    /// What it does.
    pub mode: Mode,
    /// The device's addresses.
    pub bytes: Ranges,
}

/// The later of two accesses that race.
#[derive(Debug, Serialize, Deserialize)]
pub struct RacingAccess {
    /// The device's address of a byte that both have used.
    pub address: u64,
    /// The access's stack, innermost first.
    pub frames: Vec<Frame>,
    /// The earlier access, and all else that is known.
    pub conflict: Conflict,
}

/// Why one region was not checked for races, or not fully.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Gap {
    /// The region was built for a check of races, but the compiler has not marked one of its loops.
    UnseenLoop,
    /// The region uses a construct whose order the check does not know.
    Unsupported(Construct),
    /// The region has used more memory, instructions or iterations than the check has room for.
    TooLarge,
    /// A clock has had too many runs.
    Widened,
    /// The region ran beside another, or its device has not answered.
    NoAnswer,
}

/// A construct that ends the search for races in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Construct {
    /// `ordered` with dependences between iterations.
    Doacross,
    /// An `ordered` loop whose threads cannot take turns.
    Ordered,
    /// A cancellation that has taken effect.
    Cancel,
    /// A task with a `detach` clause.
    Detach,
    /// A reduction over tasks.
    TaskReduction,
    /// `copyprivate`, as GCC implements it.
    CopyPrivate,
    /// A barrier that only some threads reach.
    UnevenBarrier,
}

impl Gap {
    /// What the gap means, in words that follow the name of a region.
    pub fn message(self) -> String {
        let stopped = |cause: &str| format!("was not checked from the point where it used {cause}");
        match self {
            Self::UnseenLoop => {
                "has a loop whose iterations cannot be seen, so they were not checked".into()
            }
            Self::Unsupported(Construct::Doacross) => stopped("`ordered` with dependences"),
            Self::Unsupported(Construct::Ordered) => stopped("this form of `ordered`"),
            Self::Unsupported(Construct::Cancel) => stopped("`cancel`"),
            Self::Unsupported(Construct::Detach) => stopped("`detach`"),
            Self::Unsupported(Construct::TaskReduction) => stopped("a reduction over tasks"),
            Self::Unsupported(Construct::CopyPrivate) => stopped("`copyprivate`"),
            Self::Unsupported(Construct::UnevenBarrier) => {
                stopped("a barrier that not all of its threads reach")
            }
            Self::TooLarge => stopped("more memory or iterations than the check has room for"),
            Self::Widened => {
                "passes a lock or an atomic among so many iterations that only near ones were compared"
                    .into()
            }
            Self::NoAnswer => "was not checked, because it ran beside another kernel".into(),
        }
    }
}
