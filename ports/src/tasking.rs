//! The port through which a front end tells what OpenMP's own library is asked to do: threads,
//! tasks, waits and locks.
//!
//! This module is internal to offsim, and any release may change it.
//!
//! A front end wraps that library's functions only if there is a [`Monitor`]. Each thread has a
//! *current task*. [`Monitor::begin`] and [`Monitor::begin_member`] make a new one current, and
//! [`Monitor::end`] goes back to the one before.

use std::ops::Range;

use offsim_domain::check::Construct;
use offsim_domain::order::{Awaited, Dependence, Task, TaskId, Team};

/// Follows a program's tasks. Each method is called on the thread that the program calls from.
pub trait Monitor: Sync {
    /// Whether the monitor follows the calling thread. If not, no new task or team is shown to it.
    fn is_active(&self) -> bool {
        true
    }

    /// Whether threads run one at a time. The library must then never make one wait, except at a
    /// barrier, so it has to run each task at once.
    fn takes_turns(&self) -> bool {
        false
    }

    /// The current task starts a parallel region or a league.
    fn fork(&self) -> Team;

    /// The calling thread starts on its part of the work of `team`.
    fn begin_member(&self, team: &Team, member: Member);

    /// The region of `team` is over.
    fn join(&self, team: &Team);

    /// The current task makes a child.
    fn spawn(&self, dependences: &[Dependence], sort: Sort) -> Child;

    /// The calling thread starts to run `child`. The stack below `stack` is its own.
    fn begin(&self, child: Child, stack: u64);

    /// The current task ends.
    fn end(&self);

    /// The current task starts a task group.
    fn open_group(&self) {}

    /// The current task waits. The monitor calls `wait`, which does the waiting, once.
    fn wait(&self, awaited: Awaited<'_>, wait: &mut dyn FnMut());

    /// The current task does something to the lock that `key` stands for.
    fn lock(&self, key: u64, step: LockStep) {
        let _ = (key, step);
    }

    /// Whether a detached task may still be waiting for its event. A wait for dependences could then
    /// hold up the very thread that must fulfil it.
    fn has_pending_events(&self) -> bool {
        false
    }

    /// Runs a target task whose dependences on tasks of the host's are met, now or later.
    fn schedule(&self, dependences: &[Dependence], task: Box<dyn FnOnce()>) {
        let _ = dependences;
        task();
    }

    /// Takes in something that most monitors can ignore.
    fn note(&self, note: Note) {
        let _ = note;
    }
}

/// One thread's place in a [`Team`].
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The thread's number in its team, or the team's number in its league.
    pub index: u32,
    /// The number of members. There is none if the forking thread runs them all, one after another.
    pub count: Option<u32>,
    /// Whether the members are teams.
    pub is_team: bool,
    /// Whether the program, and no setting of the user's, has made this the only member.
    pub is_alone: bool,
    /// The stack below this address is the member's own.
    pub stack: u64,
}

/// A task that has been made, and has not begun.
#[derive(Debug, Default)]
pub struct Child {
    /// Its place in the order.
    pub task: Task,
    /// For a target task, the task that has made it, and the stamp of its operation.
    pub issued: Option<(TaskId, u64)>,
    /// The memory in which the library keeps the task's private variables.
    pub data: Range<u64>,
    /// Whether its parent waits until it has ended.
    pub is_undeferred: bool,
}

/// What a task is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// It runs the program's own code.
    Plain,
    /// It does so too, while its parent waits for it.
    Undeferred,
    /// It does so too, and is over only once an event is fulfilled.
    Detached,
    /// It carries out a `nowait` construct, or an `_async` routine.
    Target,
}

/// A step in the use of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockStep {
    /// The task is about to wait for the lock.
    Wanted,
    /// The task has got it.
    Taken,
    /// The task has only tried, and another has the lock.
    Refused,
    /// The task is about to give it up.
    Freed,
}

/// A step towards work that goes to the first thread which asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The task has got a chunk of a loop.
    GotChunk,
    /// The task is about to ask for a `single` region.
    WantsSingle,
    /// The task has got that region.
    GotSingle,
}

/// Something else that happens in the current task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// The event of some detached task is about to be fulfilled.
    Fulfilled,
    /// The task starts or ends work that is atomic, although it is made of ordinary accesses.
    Atomic(bool),
    /// The task has run a `flush`.
    Flush,
    /// The library has given the task this memory, whatever it was used for before.
    Allocated(Range<u64>),
    /// The task starts the section with this number, or has run its last one if that is zero.
    Section(u32),
    /// The task takes a step towards work that any thread of its team might get.
    Claim(Claim),
    /// The task has initialised a static variable of C++'s, whose guard is at this address.
    Initialized(u64),
    /// The task has looked at such a guard.
    SawGuard(u64),
    /// The task starts a loop with `ordered` regions.
    OrderedLoop,
    /// The task uses a construct in which the library may make threads wait for one another.
    Unsupported(Construct),
}
