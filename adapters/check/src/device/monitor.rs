//! The ways into the search for races, which also make the kernel's threads take turns.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Construct, Gap, RacingAccess};
use offsim_domain::order::{Awaited, Dependence, Team};
use offsim_domain::race::{Cells, Touch};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::stack::stack_pointer;
use offsim_linux::sync::Mutex;
use offsim_ports::hooks::{Event, Mark, SizedWatcher, Slot};
use offsim_ports::tasking::{Child, LockStep, Member, Monitor, Note, Sort};

use super::runs::Cursor;
use super::schedule::Successor;
use super::search::{Next, Search};
use super::turns::{Seat, Turns};

/// The identity of the loop that a `sections` construct counts as.
const SECTIONS: u32 = 0;

static SEARCH: Turns<Search> = Turns::new();
/// The last search's storage. Its lock is held during a search.
static CELLS: Mutex<Option<Cells>> = Mutex::new(None);

/// Follows the threads and the tasks of a kernel that is searched for races.
#[derive(Debug)]
pub struct KernelMonitor;

/// Runs `kernel`, and gives its races and the gaps in the search for them.
pub(super) fn search(memory: ShadowMemory, kernel: impl FnOnce()) -> (Vec<RacingAccess>, Vec<Gap>) {
    let mut spare = CELLS.lock();
    let search = Search::new(memory, spare.take().unwrap_or_default(), stack_pointer());
    memory.mailbox().watched.store(1, Relaxed);
    // SAFETY: the lock keeps other searches out. Only the kernel's teams and threads wait for turns, each
    // under its own team and number, and OpenMP's library joins them before the kernel returns.
    let search = unsafe { SEARCH.run(search, || below_this_frame(kernel)) };
    memory.mailbox().watched.store(0, Relaxed);
    let Some((races, gaps, cells)) = search.map(Search::finish) else { return Default::default() };
    *spare = Some(cells);
    (races, gaps)
}

#[inline(never)]
fn below_this_frame(kernel: impl FnOnce()) {
    kernel();
}

/// Runs `body` on the search, if it is the calling thread's turn, for anything but an access.
#[inline]
fn with_search<T>(body: impl FnOnce(&mut Search) -> T) -> Option<T> {
    SEARCH.with(|search| {
        search.close_runs();
        body(search)
    })
}

/// Takes in an access by the code that returns to `caller`.
pub extern "C" fn watched(start: u64, len: u64, caller: u64, mode: Mode) {
    let touch = Touch { start, len, caller, mode };
    if SEARCH.with(|search| search.touch_quickly(touch)) == Some(false) {
        obey(SEARCH.with(|search| search.touch(touch)));
    }
}

/// Does as [`watched`], for a read and for a write of 1, 2, 4, 8 and 16 bytes.
pub const WATCHED_BY_SIZE: [[SizedWatcher; 2]; 5] =
    [of_size::<1>(), of_size::<2>(), of_size::<4>(), of_size::<8>(), of_size::<16>()];

const fn of_size<const LEN: u64>() -> [SizedWatcher; 2] {
    [in_run::<LEN, false>, in_run::<LEN, true>]
}

const fn touch_of<const LEN: u64, const WRITES: bool>(start: u64, caller: u64) -> Touch {
    Touch { start, len: LEN, caller, mode: if WRITES { Mode::Write } else { Mode::Read } }
}

// Each of the next three is a tail call of the one before, which therefore needs no frame.
extern "C" fn in_run<const LEN: u64, const WRITES: bool>(
    start: u64,
    own: Option<&'static Slot>,
    caller: u64,
) {
    let cursor = Cursor::of(own, caller);
    if !cursor.advance(touch_of::<LEN, WRITES>(start, caller)) {
        outside_run::<LEN, WRITES>(start, cursor.0, caller);
    }
}

#[inline(never)]
extern "C" fn outside_run<const LEN: u64, const WRITES: bool>(
    start: u64,
    slot: &'static Slot,
    caller: u64,
) {
    let touch = touch_of::<LEN, WRITES>(start, caller);
    if SEARCH.with(|search| search.touch_without_run(Cursor(slot), touch)) == Some(false) {
        between_runs(start, slot, caller, LEN, touch.mode);
    }
}

#[inline(never)]
extern "C" fn between_runs(start: u64, slot: &'static Slot, caller: u64, len: u64, mode: Mode) {
    let touch = Touch { start, len, caller, mode };
    obey(SEARCH.with(|search| search.touch_between_runs(Cursor(slot), touch)));
}

/// Takes in an event in a kernel's code.
pub extern "C" fn event(event: &Event) {
    step(|search| {
        match *event {
            Event::Iteration(mark) => search.iterate(mark),
            Event::LoopWithResult => search.strands.current.owes_result = true,
            Event::EndOfLoop(identity) => {
                search.strands.current.owes_result = false;
                search.strands.end_loop(identity);
            }
            Event::BeforeAtomic(atomic) => return search.before_atomic(atomic),
            Event::AfterAtomic(atomic) => return search.after_atomic(atomic),
            Event::Fence => search.strands.current.is_fenced = true,
            Event::Allocated { start, len } => search.allocate(&(start..start + len)),
            Event::UnseenLoop => _ = search.gaps.insert(Gap::UnseenLoop),
            Event::AsksForThread => search.note_number(false),
            Event::AsksForTeam => search.note_number(true),
            Event::Returned(_) | Event::UnseenMpi | Event::Exposed { .. } => {}
        }
        Next::GoOn
    });
}

/// Takes in that `bytes` are freed.
pub fn freed(bytes: &Range<u64>) {
    with_search(|search| search.forget(bytes));
}

#[inline]
fn step(body: impl FnOnce(&mut Search) -> Next) {
    obey(with_search(body));
}

#[inline]
fn obey(next: Option<Next>) {
    match next {
        Some(Next::GiveWay) => _ = give_way(),
        Some(Next::GiveUp(gap)) => give_up(gap),
        Some(Next::GoOn) | None => {}
    }
}

/// Lets the other threads run as far as they can, and says whether there were any.
#[cold]
fn give_way() -> bool {
    let choose = |it: &mut Search| {
        Some((
            it.give_way()?,
            it.schedule.has_ordered_loop,
            it.strands.current.seat,
            it.strands.position,
        ))
    };
    let Some((next, has_ordered_loop, seat, position)) = with_search(choose).flatten() else {
        return false;
    };
    if has_ordered_loop {
        give_up(Gap::Unsupported(Construct::Ordered));
        return false;
    }
    SEARCH.pass(Some(next));
    SEARCH.wait(seat);
    with_search(|search| search.strands.resume(position)).is_some()
}

/// Ends the search, and lets all threads run as they usually do.
#[cold]
fn give_up(gap: Gap) {
    with_search(|search| search.gaps.insert(gap));
    SEARCH.pass(None);
}

/// Passes the turn to `next`. If there is nobody, some threads wait for others that will never come.
fn pass(Successor(next): Successor) {
    match next {
        Some(_) => SEARCH.pass(next),
        None => give_up(Gap::Unsupported(Construct::UnevenBarrier)),
    }
}

impl Monitor for KernelMonitor {
    fn is_active(&self) -> bool {
        SEARCH.is_held()
    }

    fn takes_turns(&self) -> bool {
        true
    }

    fn fork(&self) -> Team {
        with_search(Search::fork).unwrap_or_default()
    }

    fn begin_member(&self, team: &Team, member: Member) {
        if !SEARCH.is_held() {
            SEARCH.wait(Seat::new(team.identity(), member.index));
        }
        with_search(|search| search.begin_member(team, member));
    }

    fn join(&self, team: &Team) {
        if !SEARCH.is_held() {
            SEARCH.wait(Seat::after(team.identity()));
        }
        with_search(|search| search.join(team));
    }

    fn spawn(&self, dependences: &[Dependence], sort: Sort) -> Child {
        if sort == Sort::Detached {
            give_up(Gap::Unsupported(Construct::Detach));
        }
        let task = with_search(|search| search.strands.update(|it| it.task.spawn(dependences)));
        Child {
            task: task.unwrap_or_default(),
            is_undeferred: sort == Sort::Undeferred,
            ..Child::default()
        }
    }

    fn begin(&self, child: Child, stack: u64) {
        with_search(|search| search.begin(child, stack));
    }

    fn end(&self) {
        with_search(Search::end).flatten().into_iter().for_each(pass);
    }

    fn open_group(&self) {
        with_search(|search| search.strands.current.task.open_group());
    }

    fn wait(&self, awaited: Awaited<'_>, wait: &mut dyn FnMut()) {
        let begin = |it: &mut Search| {
            (it.begin_wait(awaited), it.strands.current.seat, it.strands.position)
        };
        let Some((next, seat, position)) = with_search(begin) else { return wait() };
        next.into_iter().for_each(pass);
        wait();
        if next.is_some() {
            SEARCH.wait(seat);
        }
        with_search(|search| search.end_wait(position, awaited));
    }

    fn lock(&self, key: u64, lock_step: LockStep) {
        let is_anothers =
            |it: &mut Search| it.schedule.is_held_by_another(key, it.strands.current.seat);
        match lock_step {
            LockStep::Wanted => while with_search(is_anothers) == Some(true) && give_way() {},
            LockStep::Refused => _ = give_way(),
            LockStep::Taken => _ = with_search(|search| search.take_lock(key)),
            LockStep::Freed => step(|search| search.free_lock(key)),
        }
    }

    fn note(&self, note: Note) {
        step(|search| {
            match note {
                Note::Atomic(is_atomic) => search.set_atomic(is_atomic),
                Note::Flush => search.strands.current.is_fenced = true,
                Note::Allocated(bytes) => search.allocate(&bytes),
                Note::Section(0) => search.strands.end_loop(SECTIONS),
                Note::Section(number) => {
                    let indices = [number.cast_signed() - 1, 0, 0];
                    search.iterate(Mark { identity: SECTIONS, lanes: 0, depth: 1, indices });
                }
                Note::OrderedLoop => search.schedule.has_ordered_loop = true,
                Note::Claim(claim) => return search.claim(claim),
                Note::SawGuard(guard) => search.acquire(guard, None),
                Note::Initialized(guard) => return search.release(guard, None),
                Note::Unsupported(construct) => return Next::GiveUp(Gap::Unsupported(construct)),
                Note::Fulfilled => {}
            }
            Next::GoOn
        });
    }
}
