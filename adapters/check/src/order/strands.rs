//! Each thread's stack of tasks, and the stamps of their operations.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use offsim_domain::order::{Clock, Task, TaskId};
use offsim_linux::process::thread_id;

use crate::lock::Lock;

/// Why an operation does not hold up the task that issues it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asynchrony {
    Nowait,
    /// It is on a queue of OpenACC's. The default queue has no number.
    Queue(Option<i32>),
    Stream,
    /// MPI carries it out.
    Request,
}

/// An operation's place in the order.
#[derive(Clone, Debug)]
pub(crate) struct Issue {
    /// Operations that are issued later have greater stamps.
    pub(crate) stamp: u64,
    pub(crate) issuer: TaskId,
    pub(crate) asynchrony: Option<Asynchrony>,
}

/// A task that a thread is running.
#[derive(Debug, Default)]
pub(crate) struct Strand {
    pub(crate) task: Task,
    /// The asynchronous operation that the task stands for, if it is not the program's own code.
    pub(crate) issue: Option<Issue>,
    /// Memory that the task has for itself, and that another will get after it.
    pub(crate) own: [Range<u64>; 2],
    /// Counts the task among those that run beside the main thread.
    pub(crate) presence: Option<Presence>,
    /// Whether the task below this one on the thread's stack goes on only after it.
    pub(crate) is_undeferred: bool,
    /// Whether it is waiting. The library then runs none of its code, except to combine the results of
    /// the tasks that are over.
    pub(crate) is_waiting: bool,
    /// Whether this is a thread that no instrumented code has started.
    is_foreign: bool,
}

/// What some task has waited for.
#[derive(Debug, Default)]
struct Settled {
    by_any: Clock,
    by_foreign: Clock,
}

/// Counts one line of work that may still issue an operation, for as long as this lives.
#[derive(Debug)]
pub(crate) struct Presence(&'static AtomicUsize);

/// The threads, parallel regions and tasks of the host's, apart from the main thread.
static HOST_WORK: AtomicUsize = AtomicUsize::new(0);
/// The asynchronous operations that have been issued, and have not run yet.
static DEFERRED_WORK: AtomicUsize = AtomicUsize::new(0);
static NEXT_STAMP: AtomicU64 = AtomicU64::new(0);
/// Whether the locks, joins and atomics of the host's threads are followed.
static SEES_THREADS: AtomicBool = AtomicBool::new(false);
static SETTLED: LazyLock<Lock<Settled>> = LazyLock::new(Lock::default);

thread_local! {
    /// The innermost is the last. A destructor would need the loader's lock to be registered.
    static STRANDS: ManuallyDrop<RefCell<Vec<Strand>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Presence {
    pub(crate) fn of_host_work() -> Self {
        Self::among(&HOST_WORK)
    }

    pub(crate) fn of_deferred_work() -> Self {
        Self::among(&DEFERRED_WORK)
    }

    fn among(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }

    /// Keeps the count up although the value goes, for as long as only a library has the work.
    pub(crate) fn suspend(self) {
        std::mem::forget(self);
    }

    /// Takes up a count that was [suspended](Self::suspend).
    pub(crate) fn resume(is_deferred_work: bool) -> Self {
        Self(if is_deferred_work { &DEFERRED_WORK } else { &HOST_WORK })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub(super) fn see_threads() {
    SEES_THREADS.store(true, Relaxed);
}

pub(crate) fn sees_threads() -> bool {
    SEES_THREADS.load(Relaxed)
}

/// Whether any operation has a stamp. Until then, every clock is empty.
pub(crate) fn has_stamps() -> bool {
    NEXT_STAMP.load(Relaxed) != 0
}

pub(crate) fn next_stamp() -> u64 {
    NEXT_STAMP.fetch_add(1, Relaxed)
}

/// Whether an operation could still come that is not ordered after what the calling task does now.
pub(crate) fn is_concurrent() -> bool {
    DEFERRED_WORK.load(Relaxed) != 0 || (sees_threads() && HOST_WORK.load(Relaxed) != 0)
}

impl Strand {
    pub(crate) fn new(task: Task) -> Self {
        Self { task, ..Self::default() }
    }

    /// Takes in the waits of other threads that this one may know of in ways that are not seen.
    fn catch_up(&mut self) {
        let is_lenient = self.is_foreign || !sees_threads();
        SETTLED
            .with(|it| self.task.clock.join(if is_lenient { &it.by_any } else { &it.by_foreign }));
    }

    fn publish(&self) {
        SETTLED.with(|settled| {
            settled.by_any.join(&self.task.clock);
            if self.is_foreign {
                settled.by_foreign.join(&self.task.clock);
            }
        });
    }
}

/// Runs `body` on the calling thread's current task. The result is `None` if the thread is in here
/// already, as it is when this code calls `free`.
pub(crate) fn with_current<T>(body: impl FnOnce(&mut Strand) -> T) -> Option<T> {
    STRANDS.with(|strands| {
        let mut strands = strands.try_borrow_mut().ok()?;
        if strands.is_empty() {
            let is_foreign = thread_id() != std::process::id();
            strands.push(Strand { is_foreign, ..Strand::new(Task::after(Clock::default())) });
        }
        let strand = strands.last_mut()?;
        // An asynchronous operation knows only what its issuer knew.
        let is_programs = strand.issue.is_none() && has_stamps();
        is_programs.then(|| strand.catch_up());
        let result = body(strand);
        is_programs.then(|| strand.publish());
        Some(result)
    })
}

/// What happens before the calling task's present moment.
pub(crate) fn clock() -> Clock {
    with_current(|strand| strand.task.clock.clone()).unwrap_or_default()
}

/// Takes in that the calling task comes after all that `clock` knows.
pub(crate) fn follow(clock: &Clock) {
    with_current(|strand| strand.task.clock.join(clock));
}

/// Makes `strand` the calling thread's current task.
pub(crate) fn push(strand: Strand) {
    STRANDS.with(|strands| strands.try_borrow_mut().ok().map(|mut it| it.push(strand)));
}

/// Takes the calling thread's current task off its stack. Its operation, if it has one, is over.
pub(crate) fn pop() -> Option<Strand> {
    let mut strand = STRANDS.with(|strands| {
        let mut strands = strands.try_borrow_mut().ok()?;
        let strand = strands.pop();
        if strands.is_empty() {
            // The thread may end now.
            *strands = Vec::new();
        }
        strand
    })?;
    if let Some(Issue { stamp, .. }) = strand.issue {
        strand.task.clock.insert(stamp..stamp + 1);
    }
    Some(strand)
}
