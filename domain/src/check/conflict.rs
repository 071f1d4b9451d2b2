//! The details of two uses of the same bytes that nothing orders.

use serde::{Deserialize, Serialize};

use super::frame::Frame;
use crate::source::Directive;

/// What a missing wait or a race adds to a finding. The finding's own places are the later use's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// What the later of the two did.
    pub later: Act,
    /// What the earlier one did.
    pub earlier: Act,
    /// The earlier one's directive, unless it is the host's own or is in the same kernel.
    pub earlier_directive: Option<Directive>,
    /// The stack of the earlier one's access or routine, as far as it is known.
    pub earlier_frames: Vec<Frame>,
    /// What is missing between the two.
    pub cause: Cause,
}

/// One use of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    /// A kernel reads them.
    KernelRead,
    /// A kernel writes them.
    KernelWrite,
    /// The host reads them.
    HostRead,
    /// The host writes them.
    HostWrite,
    /// MPI reads them.
    MpiRead,
    /// MPI writes them.
    MpiWrite,
    /// The host frees them.
    Free,
    /// They are copied to a device.
    Send,
    /// They are copied from a device.
    Fetch,
    /// They are unmapped.
    Unmap,
}

/// Why two uses have no order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// They belong to different operations, or to an operation and the host.
    Wait(Remedy),
    /// They belong to one kernel.
    Race(Race),
}

/// What would make the later use wait for the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    /// A `taskwait`, since one task has issued both. If the later is a directive, so would `depend`.
    Taskwait,
    /// A wait for this queue of OpenACC's. The default queue has no number.
    Queue(Option<i32>),
    /// A wait for a signal or a stream of Intel's model.
    Signal,
    /// The end of a request of MPI's, or of an epoch.
    Request,
    /// Something between two threads or tasks of the host's.
    OtherTask,
}

/// The details of a race.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Race {
    /// Who made the two accesses.
    pub parties: Parties,
    /// What the kernel does with the data.
    pub pattern: Pattern,
    /// Where the data is.
    pub storage: Storage,
    /// Whether a lock was held, which orders nothing between the two teams that made the accesses.
    pub is_locked_across_teams: bool,
    /// Whether no racing store has changed the value that was there.
    pub is_same_value: bool,
}

/// The two lines of work that race, the earlier first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parties {
    /// Iterations of a loop that is shared out.
    Iterations([Iteration; 2]),
    /// Iterations of a `simd` loop.
    Lanes([Iteration; 2]),
    /// Threads of one team, by their numbers.
    Threads([u32; 2]),
    /// Teams, by their numbers.
    Teams([u32; 2]),
    /// A task, and its parent or another task.
    Tasks,
    /// The kernel had done too much for the check to remember.
    Unknown,
}

/// One iteration of a loop: its number, or one number for each of the loops that are collapsed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Iteration(pub Vec<i64>);

/// What racing threads do with their data. Each has its own cure, and a later one in this list is
/// the better explanation if several fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pattern {
    /// Both write it.
    Overwrite,
    /// Each writes it, and then reads its own value.
    Scratch,
    /// One reads what the other writes.
    Dependence,
    /// Each reads it and then writes it, and all do so in one place.
    Accumulation,
    /// Each reads it and then writes it, in places that vary.
    Update,
    /// Each updates it, and then reads the result.
    RunningValue,
}

/// Where the data of a race is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// In one of the device's buffers, which the finding names.
    Buffer,
    /// In the variable with this name on a kernel's stack.
    Local(String),
    /// At this offset in the record through which GCC's threads share the variables of their region.
    Shared(u64),
    /// In a global that no directive declares, at this place in its file.
    Global(Frame),
    /// Somewhere else, such as in a block that the kernel has allocated.
    Unknown,
}
