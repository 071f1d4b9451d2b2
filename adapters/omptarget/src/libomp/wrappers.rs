//! Telling a monitor what the program asks of libomp: regions, barriers, locks and reductions.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::check::Construct;
use offsim_domain::order::Awaited;
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::call::{Arguments, call_with_words};
use offsim_linux::wrap::{self, Wrapper};
use offsim_linux::{variadic, wrappers};
use offsim_openmp_shared::tasking::{self, ORDERED, Region};
use offsim_ports::tasking::Note;
use smallvec::SmallVec;

use super::monitored_tasks;
use super::symbols::function;

type Query = extern "C" fn() -> c_int;
type Word = [u8; 8];

/// `__kmpc_fork_call` or `__kmpc_fork_teams`.
struct Fork {
    original: AtomicU64,
    /// The functions that give a member's number, and the number of members.
    place: OnceLock<[Query; 2]>,
    is_league: bool,
}

static THREADS: Fork =
    Fork { original: AtomicU64::new(0), place: OnceLock::new(), is_league: false };
static TEAMS: Fork = Fork { original: AtomicU64::new(0), place: OnceLock::new(), is_league: true };

/// What each member of a region is to run.
struct Work<'a> {
    region: &'a Region,
    fork: &'a Fork,
    body: DeviceAddr,
    shared: &'a [Word],
}

/// Wraps libomp's functions, if the process has that library.
pub(crate) fn wrap() {
    // SAFETY: each of these takes nothing, and returns an `int`.
    let place = |names: [_; 2]| unsafe { Some([function(names[0])?, function(names[1])?]) };
    let threads = place([c"omp_get_thread_num", c"omp_get_num_threads"]);
    let teams = place([c"omp_get_team_num", c"omp_get_num_teams"]);
    let Some(((threads, teams), of_tasks)) = threads.zip(teams).zip(monitored_tasks::all()) else {
        return;
    };
    THREADS.place.get_or_init(|| threads);
    TEAMS.place.get_or_init(|| teams);
    let forks = [
        Wrapper {
            name: "__kmpc_fork_call\0",
            function: fork_call as _,
            original: &THREADS.original,
        },
        Wrapper {
            name: "__kmpc_fork_teams\0",
            function: fork_teams as _,
            original: &TEAMS.original,
        },
    ];
    let all: Vec<_> = forks
        .into_iter()
        .chain(others())
        .chain(of_tasks)
        .chain(tasking::routine_wrappers())
        .collect();
    // SAFETY: each wrapper does what its function does, and passes on all the words that libomp declares for
    // it. On x86-64, a further word or an unused result is only a register that nobody reads. This
    // library is never unloaded. A host comes here from a constructor, and a device before a kernel that
    // runs alone, so no other thread is redirecting.
    if let Err(cause) = unsafe { wrap::install(&all, |_| false) } {
        tasking::cannot_wrap(&cause);
    }
}

variadic!(fn fork_call => fork_threads);
variadic!(fn fork_teams => fork_league);

unsafe extern "C" fn fork_threads(arguments: Arguments) {
    // SAFETY: the arguments are those of the program's call.
    unsafe { THREADS.run(arguments) };
}

unsafe extern "C" fn fork_league(arguments: Arguments) {
    // SAFETY: the arguments are those of the program's call.
    unsafe { TEAMS.run(arguments) };
}

impl Fork {
    /// # Safety
    /// The arguments are a place, a count, a region's body and that many words for the body.
    unsafe fn run(&self, mut arguments: Arguments) {
        // SAFETY: the three arguments are there, and then as many as the count says.
        let (place, count, body, shared) = unsafe {
            let [place, count, body] = [(); 3].map(|()| arguments.take());
            let shared = (0..count as u32).map(|_| arguments.take().to_ne_bytes());
            (place, count, body, shared.collect::<SmallVec<[Word; 32]>>())
        };
        let call = |first: [u64; 3], rest: &[Word]| {
            let words: SmallVec<[Word; 32]> =
                first.map(u64::to_ne_bytes).iter().chain(rest).copied().collect();
            // SAFETY: this is the program's own call, or one whose body takes the one word that follows it.
            unsafe { call_with_words(DeviceAddr::new(self.original.load(Relaxed)), &words) };
        };
        let Some(monitor) = tasking::monitor() else { return call([place, count, body], &shared) };
        Region::run(monitor, |region| {
            let work = Work { region, fork: self, body: DeviceAddr::new(body), shared: &shared };
            let [member, work] =
                [member as *const (), (&raw const work).cast()].map(<*const ()>::expose_provenance);
            call([place, 1, member as u64], &[work.to_ne_bytes()]);
        });
    }
}

extern "C" fn member(thread: u64, in_team: u64, work: &Work<'_>) {
    let place =
        work.fork.place.get().map_or([0, 1], |queries| queries.map(|query| query().unsigned_abs()));
    work.region.run_member(place, work.fork.is_league, || {
        let first = [thread, in_team].map(u64::to_ne_bytes);
        let words: SmallVec<[Word; 32]> = first.iter().chain(work.shared).copied().collect();
        // SAFETY: this is the call that libomp would have made.
        unsafe { call_with_words(work.body, &words) };
    });
}

fn others() -> impl Iterator<Item = Wrapper> {
    /// What a reduction's start returns if the caller is to combine its values with ordinary accesses.
    const COMBINE: c_int = 1;
    /// `kmp_ord_static_chunked` to `kmp_ord_trapezoidal`.
    const ORDERED_SCHEDULES: std::ops::RangeInclusive<c_int> = 65..=71;
    const ORDERED_DYNAMIC: c_int = 67;
    const SCHEDULE_MASK: c_int = 0xFFFF;

    let wrappers = wrappers! { |call, original|
        [__kmpc_serialized_parallel] (place: u64, thread: c_int) -> () {
            call();
            tasking::begin_serial(false, true);
        }
        [__kmpc_end_serialized_parallel] (place: u64, thread: c_int) -> () {
            tasking::end_serial(false);
            call();
        }
        [__kmpc_barrier __kmpc_cancel_barrier __kmpc_copyprivate] (
            place: u64, thread: c_int, size: u64, data: u64, copy: u64, is_source: c_int
        ) -> c_int {
            tasking::wait(Awaited::Barrier, call)
        }
        [__kmpc_critical __kmpc_critical_with_hint] (place: u64, thread: c_int, key: u64, hint: u32) -> () {
            tasking::lock(key, call);
        }
        [__kmpc_end_critical] (place: u64, thread: c_int, key: u64) -> () {
            tasking::unlock(key, call);
        }
        [__kmpc_ordered] (place: u64, thread: c_int) -> () {
            tasking::lock(ORDERED, call);
        }
        [__kmpc_end_ordered] (place: u64, thread: c_int) -> () {
            tasking::unlock(ORDERED, call);
        }
        [__kmpc_single] (place: u64, thread: c_int) -> c_int {
            tasking::claim_single(|| call() != 0).into()
        }
        [
            __kmpc_dispatch_next_4 __kmpc_dispatch_next_4u __kmpc_dispatch_next_8 __kmpc_dispatch_next_8u
        ] (place: u64, thread: c_int, is_last: u64, from: u64, to: u64, step: u64) -> c_int {
            tasking::claim_chunk(|| call() != 0).into()
        }
        [__kmpc_flush] (place: u64) -> () {
            tasking::note(Note::Flush);
            call();
        }
        // libomp's own way may have the threads wait for one another.
        [__kmpc_reduce __kmpc_reduce_nowait] (
            place: u64, thread: c_int, count: c_int, size: u64, data: u64, combine: u64, key: u64
        ) -> c_int {
            if !tasking::takes_turns() {
                return call();
            }
            tasking::note(Note::Atomic(true));
            IS_COMBINING.set(true);
            COMBINE
        }
        [__kmpc_end_reduce __kmpc_end_reduce_nowait] (place: u64, thread: c_int, key: u64) -> () {
            if IS_COMBINING.take() { tasking::note(Note::Atomic(false)) } else { call() }
        }
        // With a dynamic schedule, the first thread gets all the iterations, and so waits for no other.
        [
            __kmpc_dispatch_init_4 __kmpc_dispatch_init_4u __kmpc_dispatch_init_8 __kmpc_dispatch_init_8u
        ] (place: u64, thread: c_int, schedule: c_int, first: u64, last: u64, step: u64, chunk: u64) -> () {
            if !(tasking::takes_turns() && ORDERED_SCHEDULES.contains(&(schedule & SCHEDULE_MASK))) {
                return call();
            }
            tasking::note(Note::OrderedLoop);
            // SAFETY: only the schedule differs from the program's own call.
            unsafe { original(place, thread, ORDERED_DYNAMIC, first, last, step, 1) };
        }
        [__kmpc_doacross_init] (place: u64, thread: c_int, count: c_int, bounds: u64) -> () {
            tasking::note(Note::Unsupported(Construct::Doacross));
            call();
        }
        [__kmpc_cancel] (place: u64, thread: c_int, kind: c_int) -> c_int {
            let is_cancelled = call();
            if is_cancelled != 0 {
                tasking::note(Note::Unsupported(Construct::Cancel));
            }
            is_cancelled
        }
        // libomp keeps pools of its own, so `malloc` does not hear of these blocks.
        [__kmpc_alloc] (thread: c_int, len: u64, allocator: u64) -> u64 {
            allocated(call(), len)
        }
        [__kmpc_aligned_alloc] (thread: c_int, align: u64, len: u64, allocator: u64) -> u64 {
            allocated(call(), len)
        }
        [omp_alloc] (len: u64, allocator: u64) -> u64 {
            allocated(call(), len)
        }
        [omp_aligned_alloc] (align: u64, len: u64, allocator: u64) -> u64 {
            allocated(call(), len)
        }
        [omp_calloc] (count: u64, size: u64, allocator: u64) -> u64 {
            allocated(call(), count.saturating_mul(size))
        }
    };
    wrappers.into_iter()
}

thread_local! {
    /// Whether this thread is in a reduction that libomp has not heard of.
    static IS_COMBINING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

fn allocated(block: u64, len: u64) -> u64 {
    if block != 0 {
        tasking::note(Note::Allocated(block..block.saturating_add(len)));
    }
    block
}
