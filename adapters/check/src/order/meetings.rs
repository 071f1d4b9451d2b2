//! Where the host's tasks hand their clocks to one another: locks, atomics, events and queues.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offsim_domain::order::{Clock, Point, Task};

use super::strands::{self, Asynchrony, Issue, Presence, Strand};
use crate::lock::Lock;

/// The most locks and atomic variables that are told apart. Further ones count as one.
const MAX_KEYS: usize = 1 << 16;

#[derive(Debug, Default)]
struct Meetings {
    /// The key is `None` for those past the limit.
    locks: HashMap<Option<u64>, Clock>,
    /// Where the ends of all detached tasks are waited for, while any has an event to come.
    detached: Vec<Point>,
    queues: BTreeMap<u32, Queues>,
}

/// What comes before the next work on each of one device's queues.
#[derive(Debug, Default)]
struct Queues {
    /// The queues that have had work since the last wait for them all.
    busy: BTreeMap<i32, Clock>,
    /// The work from before that wait.
    earlier: Clock,
    /// Whether any queue has got work since a test has found one busy.
    has_new_work: bool,
}

static MEETINGS: LazyLock<Lock<Meetings>> = LazyLock::new(Lock::default);
static PENDING_EVENTS: AtomicUsize = AtomicUsize::new(0);

impl Meetings {
    fn key(&self, key: u64) -> Option<u64> {
        (self.locks.len() < MAX_KEYS || self.locks.contains_key(&Some(key))).then_some(key)
    }
}

/// The calling task is about to give up the lock, or store to the atomic variable, that has `key`.
pub(crate) fn release(key: u64) {
    if strands::has_stamps() {
        let clock = strands::clock();
        MEETINGS.with(|it| it.locks.entry(it.key(key)).or_default().join(&clock));
    }
}

/// The calling task has taken the lock, or loaded from the atomic variable, that has `key`.
pub(crate) fn acquire(key: u64) {
    let find = || MEETINGS.with(|it| it.locks.get(&it.key(key)).cloned())?;
    if let Some(clock) = strands::has_stamps().then(find).flatten() {
        strands::follow(&clock);
    }
}

/// Takes in that `task` is over only once an event is fulfilled.
pub(crate) fn detach(task: &Task) {
    MEETINGS.with(|it| {
        PENDING_EVENTS.fetch_add(1, Relaxed);
        it.detached.extend(task.ends().cloned());
    });
}

/// The calling task is about to fulfil an event. That is taken to be the event of every detached task,
/// because a library may hand the event out before it says which task has it.
pub(crate) fn fulfil() {
    let clock = strands::clock();
    MEETINGS.with(|it| {
        it.detached.iter().for_each(|point| point.release(&clock));
        if PENDING_EVENTS.update(Relaxed, Relaxed, |count| count.saturating_sub(1)) <= 1 {
            it.detached.clear();
        }
    });
}

pub(crate) fn has_pending_events() -> bool {
    PENDING_EVENTS.load(Relaxed) != 0
}

impl Queues {
    /// The work of `queue` so far, or else that of all queues.
    fn work(&self, queue: Option<i32>) -> Clock {
        let mut clock = self.earlier.clone();
        match queue {
            Some(queue) => self.busy.get(&queue).into_iter().for_each(|it| clock.join(it)),
            None => self.busy.values().for_each(|it| clock.join(it)),
        }
        clock
    }
}

fn with_queues<T>(device: u32, body: impl FnOnce(&mut Queues) -> T) -> Option<T> {
    MEETINGS.with(|it| body(it.queues.entry(device).or_default()))
}

/// Runs `work` now, as the next work on a device's `queue`. A negative number is the default queue's.
pub(crate) fn on_queue<T>(device: u32, queue: i32, work: impl FnOnce() -> T) -> T {
    let Some((issuer, mut clock)) =
        strands::with_current(|it| (it.task.id(), it.task.clock.clone()))
    else {
        return work();
    };
    with_queues(device, |queues| clock.join(&queues.work(Some(queue))));
    let asynchrony = Some(Asynchrony::Queue((queue >= 0).then_some(queue)));
    let mut strand = Strand::new(Task::after(clock));
    strand.issue = Some(Issue { stamp: strands::next_stamp(), issuer, asynchrony });
    strand.presence = Some(Presence::of_deferred_work());
    strands::push(strand);
    let result = work();
    if let Some(clock) = strands::pop().map(|strand| strand.task.finish()) {
        with_queues(device, |queues| {
            queues.busy.entry(queue).or_default().join(&clock);
            queues.has_new_work = true;
        });
    }
    result
}

/// Whether `queue`, or else any queue, has new work that the calling task has not waited for.
pub(crate) fn seems_busy(device: u32, queue: Option<i32>) -> bool {
    let clock = strands::clock();
    let test =
        |it: &mut Queues| !clock.includes(&it.work(queue)) && std::mem::take(&mut it.has_new_work);
    with_queues(device, test) == Some(true)
}

/// Makes the queue `waiter`, or else the calling task, wait for `awaited`, or else for all queues.
pub(crate) fn wait_for_queue(device: u32, awaited: Option<i32>, waiter: Option<i32>) {
    let issuer = strands::clock();
    let work = with_queues(device, |queues| {
        let work = queues.work(awaited);
        if let Some(waiter) = waiter {
            let waiter = queues.busy.entry(waiter).or_default();
            waiter.join(&work);
            waiter.join(&issuer);
            return None;
        }
        if awaited.is_none() {
            *queues = Queues { earlier: work.clone(), ..Queues::default() };
        }
        Some(work)
    });
    work.flatten().inspect(strands::follow);
}
