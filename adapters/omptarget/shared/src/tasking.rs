//! What the wrappers of OpenMP's own library tell this process's [`Monitor`], whichever library that is.
//!
//! The checker is the monitor of a checked host, and the search for races that of its device. With
//! `--reorder` and no check, the monitor holds target tasks back. Otherwise there is none, and nothing
//! is wrapped.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use offsim_check::Checker;
use offsim_domain::order::{Awaited, Dependence, Team};
use offsim_domain::shape::Extent;
use offsim_linux::stack::stack_pointer;
use offsim_ports::tasking::{Child, Claim, LockStep, Member, Monitor, Note, Sort};
use offsim_runtime_host::openmp::Reorder;

use crate::shape;

static MONITOR: OnceLock<&dyn Monitor> = OnceLock::new();

thread_local! {
    /// The teams that this thread runs by itself, the innermost last.
    static SERIAL_TEAMS: ManuallyDrop<RefCell<Vec<(Team, u32)>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// The key of the lock that `ordered` regions stand for. No real lock has this address.
pub const ORDERED: u64 = 1;

/// Makes `monitor` this process's, and calls `wrap`, unless the process has one already.
pub fn start(monitor: &'static dyn Monitor, wrap: impl FnOnce()) {
    if MONITOR.set(monitor).is_ok() {
        wrap();
    }
}

/// Does as [`start`] with the monitor that a host needs, if it needs one. `seed` is that of `--reorder`.
pub fn start_on_host(checker: Option<&'static Checker>, seed: Option<u64>, wrap: impl FnOnce()) {
    match (checker, seed) {
        (Some(checker), _) => start(checker, wrap),
        (None, Some(seed)) if MONITOR.get().is_none() => {
            start(Box::leak(Box::new(Reorder::new(seed))), wrap);
        }
        (None, _) => {}
    }
}

/// Ends a process in which OpenMP's library cannot be wrapped. A monitor that heard of only some waits
/// would hold tasks for ever, or report what is correct.
#[cold]
pub fn cannot_wrap(cause: &std::io::Error) -> ! {
    eprintln!("offsim: error: cannot follow the program's calls of its OpenMP library: {cause}");
    offsim_linux::signal::abort()
}

/// Whether this process has a monitor, for which OpenMP's library is wrapped.
pub fn has_monitor() -> bool {
    MONITOR.get().is_some()
}

/// The monitor, if there is one that follows the calling thread.
#[inline]
pub fn monitor() -> Option<&'static dyn Monitor> {
    MONITOR.get().copied().filter(|monitor| monitor.is_active())
}

/// Whether the calling thread takes turns with others, so that it must run each task at once.
pub fn takes_turns() -> bool {
    monitor().is_some_and(Monitor::takes_turns)
}

/// A parallel region or a league whose threads the monitor follows.
pub struct Region {
    monitor: &'static dyn Monitor,
    team: Team,
}

impl Region {
    /// Runs `fork`, which has each thread [do its part](Self::run_member), and waits for them.
    pub fn run<T>(monitor: &'static dyn Monitor, fork: impl FnOnce(&Self) -> T) -> T {
        let region = Self { monitor, team: monitor.fork() };
        let result = fork(&region);
        monitor.join(&region.team);
        result
    }

    /// Runs the `body` of the thread, or of the team, that has this `index` among `count`.
    pub fn run_member(&self, [index, count]: [u32; 2], is_team: bool, body: impl FnOnce()) {
        let extent = if is_team { Extent::Teams } else { Extent::Threads };
        let is_alone = count == 1 && shape::extent(extent) != Ok(Some(1));
        let member =
            Member { index, count: Some(count), is_team, is_alone, stack: stack_pointer() };
        self.monitor.begin_member(&self.team, member);
        in_own_frame(body);
        self.monitor.end();
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Region").field(&self.team).finish()
    }
}

#[inline(never)]
fn in_own_frame(body: impl FnOnce()) {
    body();
}

/// Starts the first member of a region whose members the calling thread runs one after another, in the
/// caller's own frame. They are teams if `is_league`, and else there is only the one thread.
/// `is_alone` says that the program has asked for one member.
pub fn begin_serial(is_league: bool, is_alone: bool) {
    if let Some(monitor) = monitor() {
        let team = monitor.fork();
        monitor.begin_member(&team, Member { is_alone, ..serial_member(0, is_league) });
        SERIAL_TEAMS.with(|teams| teams.borrow_mut().push((team, 0)));
    }
}

/// Ends the present member of such a region, and starts the next team if there `is_another`.
pub fn end_serial(is_another: bool) {
    let innermost = SERIAL_TEAMS.with(|teams| teams.borrow_mut().pop());
    let Some(((team, index), monitor)) = innermost.zip(MONITOR.get()) else { return };
    monitor.end();
    if is_another {
        monitor.begin_member(&team, serial_member(index + 1, true));
        SERIAL_TEAMS.with(|teams| teams.borrow_mut().push((team, index + 1)));
    } else {
        monitor.join(&team);
    }
}

fn serial_member(index: u32, is_team: bool) -> Member {
    Member { index, count: None, is_team, is_alone: false, stack: stack_pointer() }
}

/// Runs the `body` of a task that `monitor` has spawned.
pub fn run_task(monitor: &dyn Monitor, child: Child, body: impl FnOnce()) {
    monitor.begin(child, stack_pointer());
    in_own_frame(body);
    monitor.end();
}

/// Whether a target task with these `dependences` can wait for them at once, and needs no deferring by
/// the library.
pub fn can_await(monitor: &dyn Monitor, dependences: &[Dependence]) -> bool {
    dependences.is_empty() || !monitor.has_pending_events()
}

/// Issues a target task that [can await](can_await) its `dependences`. `wait` waits for those that are
/// tasks of the library's, and `body` then runs on this thread when the monitor says.
pub fn issue_target(
    monitor: &'static dyn Monitor,
    dependences: &[Dependence],
    wait: impl FnOnce(),
    body: impl FnOnce() + 'static,
) {
    let child = monitor.spawn(dependences, Sort::Target);
    if !dependences.is_empty() {
        wait();
    }
    monitor.schedule(dependences, Box::new(move || run_task(monitor, child, body)));
}

/// Runs `call`, in which the current task waits for `awaited`.
#[expect(clippy::missing_panics_doc, reason = "each monitor does the waiting")]
pub fn wait<T>(awaited: Awaited<'_>, call: impl FnOnce() -> T) -> T {
    let Some(monitor) = monitor() else { return call() };
    let (mut call, mut result) = (Some(call), None);
    monitor.wait(awaited, &mut || result = call.take().map(|call| call()));
    result.expect("a monitor does the waiting once")
}

/// Runs `call`, which waits for the lock with `key` and takes it.
pub fn lock(key: u64, call: impl FnOnce()) {
    step(key, LockStep::Wanted);
    call();
    step(key, LockStep::Taken);
}

/// Runs `call`, which takes the lock with `key` unless it returns zero.
pub fn try_lock(key: u64, call: impl FnOnce() -> i32) -> i32 {
    let depth = call();
    step(key, if depth == 0 { LockStep::Refused } else { LockStep::Taken });
    depth
}

/// Runs `call`, which gives up the lock with `key`.
pub fn unlock(key: u64, call: impl FnOnce()) {
    step(key, LockStep::Freed);
    call();
}

fn step(key: u64, step: LockStep) {
    monitor().inspect(|monitor| monitor.lock(key, step));
}

/// Tells the monitor, if there is one.
pub fn note(note: Note) {
    if let Some(monitor) = monitor() {
        monitor.note(note);
    }
}

/// Runs `call`, which says whether the current task has got a chunk of a loop.
pub fn claim_chunk(call: impl FnOnce() -> bool) -> bool {
    call().then(|| note(Note::Claim(Claim::GotChunk))).is_some()
}

/// Runs `call`, which says whether the current task has got a `single` region.
pub fn claim_single(call: impl FnOnce() -> bool) -> bool {
    note(Note::Claim(Claim::WantsSingle));
    call().then(|| note(Note::Claim(Claim::GotSingle))).is_some()
}

/// The wrappers of the routines that both libraries have, for C and for Fortran, and of C++'s guards.
pub fn routine_wrappers() -> Vec<offsim_linux::wrap::Wrapper> {
    Vec::from(offsim_linux::wrappers! { |call, original|
        [omp_set_lock omp_set_lock_ omp_set_nest_lock omp_set_nest_lock_] (key: u64) -> () {
            lock(key, call);
        }
        [omp_test_lock omp_test_lock_ omp_test_nest_lock omp_test_nest_lock_] (key: u64) -> i32 {
            try_lock(key, call)
        }
        [omp_unset_lock omp_unset_lock_ omp_unset_nest_lock omp_unset_nest_lock_] (key: u64) -> () {
            unlock(key, call);
        }
        [omp_fulfill_event omp_fulfill_event_] (event: u64) -> () {
            note(Note::Fulfilled);
            call();
        }
        [__cxa_guard_acquire] (guard: u64) -> i32 {
            let is_first = call();
            note(Note::SawGuard(guard));
            is_first
        }
        [__cxa_guard_release] (guard: u64) -> () {
            note(Note::Initialized(guard));
            call();
        }
    })
}
