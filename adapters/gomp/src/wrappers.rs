//! Telling a monitor what the program asks of GCC's library: regions, barriers, locks and tasks.

use std::ffi::{c_int, c_long, c_void};
use std::sync::OnceLock;

use offsim_domain::check::Construct;
use offsim_domain::order::Awaited;
use offsim_linux::library::Symbol;
use offsim_linux::wrap::{self, Wrapper};
use offsim_linux::wrappers;
use offsim_openmp_shared::tasking::{self, ORDERED, Region};
use offsim_ports::tasking::Note;

use crate::abi::Kernel;
use crate::task_wrappers;

/// The keys of the locks of `critical` with no name, and of `copyprivate`. No real lock has these.
const UNNAMED: u64 = ORDERED + 1;
const ATOMIC: u64 = ORDERED + 2;
const COPY: u64 = ORDERED + 3;

type Query = extern "C" fn() -> c_int;
type Start = unsafe extern "C" fn(c_long, c_long, c_long, c_long, u64, u64) -> bool;
type Next = unsafe extern "C" fn(u64, u64) -> bool;

/// GCC's own functions that the wrappers call.
struct Library {
    /// A thread's number, and the number of threads.
    place: [Query; 2],
    start_ordered: Start,
    next_ordered: Next,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// What each thread of a region is to run.
#[repr(C)]
struct Work<'a> {
    /// A copy of the first word of the region's data, where the library looks for its task reductions.
    reductions: u64,
    region: &'a Region,
    body: Kernel,
    data: *mut c_void,
}

impl Library {
    fn find() -> Option<Self> {
        // SAFETY: each field's type is the signature that GCC's library has for that function.
        unsafe {
            let query = |name| Some(Symbol::global(name)?.function());
            Some(Self {
                place: [query(c"omp_get_thread_num")?, query(c"omp_get_num_threads")?],
                start_ordered: Symbol::global(c"GOMP_loop_ordered_dynamic_start")?.function(),
                next_ordered: Symbol::global(c"GOMP_loop_ordered_dynamic_next")?.function(),
            })
        }
    }
}

/// Wraps the functions of GCC's library.
pub(crate) fn wrap() {
    let Some(library) = Library::find() else { return };
    LIBRARY.get_or_init(|| library);
    let all: Vec<_> = regions()
        .chain(order())
        .chain(task_wrappers::all())
        .chain(tasking::routine_wrappers())
        .collect();
    // SAFETY: each wrapper does what its function does, and passes on all the words that GCC's library takes.
    // On x86-64, a further word is a register or a word of the caller's frame that nobody uses. This
    // library is never unloaded. A host comes here from a constructor, and a device before a kernel that
    // runs alone, so no other thread is redirecting.
    if let Err(cause) = unsafe { wrap::install(&all, |_| false) } {
        tasking::cannot_wrap(&cause);
    }
}

/// Has `fork` start a region whose threads run `body` on `data`.
fn fork<T>(
    body: Kernel,
    data: *mut c_void,
    reductions: u64,
    fork: impl FnOnce(Kernel, *mut c_void) -> T,
) -> T {
    unsafe extern "C" fn member(work: *mut c_void) {
        // SAFETY: `fork` passes its `work`, and the region ends before that does.
        let work = unsafe { &*work.cast::<Work<'_>>() };
        let place = LIBRARY.wait().place.map(|query| query().unsigned_abs());
        // SAFETY: this is the call that the library would have made.
        work.region.run_member(place, false, || unsafe { (work.body)(work.data) });
    }
    let Some(monitor) = tasking::monitor() else { return fork(body, data) };
    Region::run(monitor, |region| {
        let mut work = Work { reductions, region, body, data };
        fork(member, (&raw mut work).cast())
    })
}

fn regions() -> impl Iterator<Item = Wrapper> {
    let wrappers = wrappers! { |call, original|
        // Passing on more words than some of these take does no harm.
        [
            GOMP_parallel GOMP_parallel_sections GOMP_parallel_loop_static GOMP_parallel_loop_dynamic
            GOMP_parallel_loop_guided GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic
            GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime
            GOMP_parallel_loop_maybe_nonmonotonic_runtime
        ] (body: Kernel, data: *mut c_void, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> () {
            // SAFETY: the new body runs the program's own on its data.
            fork(body, data, 0, |body, data| unsafe { original(body, data, a, b, c, d, e, f) });
        }
        [GOMP_parallel_reductions] (body: Kernel, data: *mut c_void, threads: u32, flags: u32) -> u32 {
            tasking::note(Note::Unsupported(Construct::TaskReduction));
            // SAFETY: such a region's data starts with a pointer, and the new body runs the program's own.
            unsafe { fork(body, data, *data.cast(), |body, data| original(body, data, threads, flags)) }
        }
    };
    wrappers.into_iter()
}

fn order() -> impl Iterator<Item = Wrapper> {
    let wrappers = wrappers! { |call, original|
        [
            GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end
            GOMP_sections_end_cancel
        ] () -> u8 {
            tasking::wait(Awaited::Barrier, call)
        }
        [GOMP_critical_start] () -> () { tasking::lock(UNNAMED, call); }
        [GOMP_critical_end] () -> () { tasking::unlock(UNNAMED, call); }
        [GOMP_critical_name_start] (key: u64) -> () { tasking::lock(key, call); }
        [GOMP_critical_name_end] (key: u64) -> () { tasking::unlock(key, call); }
        [GOMP_ordered_start] () -> () { tasking::lock(ORDERED, call); }
        [GOMP_ordered_end] () -> () { tasking::unlock(ORDERED, call); }
        // In a kernel, this lock makes accesses atomic and is meant to order nothing else.
        [GOMP_atomic_start] () -> () {
            if tasking::takes_turns() { call() } else { tasking::lock(ATOMIC, call) }
            tasking::note(Note::Atomic(true));
        }
        [GOMP_atomic_end] () -> () {
            tasking::note(Note::Atomic(false));
            if tasking::takes_turns() { call() } else { tasking::unlock(ATOMIC, call) }
        }
        [GOMP_sections_start GOMP_sections2_start GOMP_sections_next] (count: u32, a: u64, b: u64) -> u32 {
            let section = call();
            tasking::note(Note::Section(section));
            section
        }
        [GOMP_single_start] () -> bool { tasking::claim_single(call) }
        [
            GOMP_loop_dynamic_next GOMP_loop_guided_next GOMP_loop_runtime_next
            GOMP_loop_nonmonotonic_dynamic_next GOMP_loop_nonmonotonic_guided_next
            GOMP_loop_nonmonotonic_runtime_next GOMP_loop_maybe_nonmonotonic_runtime_next
            GOMP_loop_ull_dynamic_next GOMP_loop_ull_guided_next GOMP_loop_ull_runtime_next
            GOMP_loop_ull_nonmonotonic_dynamic_next GOMP_loop_ull_nonmonotonic_guided_next
            GOMP_loop_ull_nonmonotonic_runtime_next GOMP_loop_ull_maybe_nonmonotonic_runtime_next
        ] (from: u64, to: u64) -> bool {
            tasking::claim_chunk(call)
        }
        [GOMP_single_copy_start] () -> u64 {
            tasking::note(Note::Unsupported(Construct::CopyPrivate));
            let mut data = 0;
            tasking::lock(COPY, || data = call());
            data
        }
        [GOMP_single_copy_end] (data: u64) -> () { tasking::unlock(COPY, call); }
        // With a dynamic schedule, the first thread gets all the iterations, and so waits for no other.
        [
            GOMP_loop_ordered_static_start GOMP_loop_ordered_dynamic_start GOMP_loop_ordered_guided_start
        ] (first: c_long, end: c_long, step: c_long, chunk: c_long, from: u64, to: u64) -> bool {
            IS_DYNAMIC.set(tasking::takes_turns());
            if !IS_DYNAMIC.get() {
                return call();
            }
            tasking::note(Note::OrderedLoop);
            // SAFETY: only the schedule differs from the program's own call.
            unsafe { (LIBRARY.wait().start_ordered)(first, end, step, 1, from, to) }
        }
        [GOMP_loop_ordered_static_next GOMP_loop_ordered_guided_next] (from: u64, to: u64) -> bool {
            // SAFETY: the loop was started with this schedule.
            if IS_DYNAMIC.get() { unsafe { (LIBRARY.wait().next_ordered)(from, to) } } else { call() }
        }
        [
            GOMP_loop_ordered_start GOMP_loop_ordered_runtime_start GOMP_loop_ull_ordered_start
            GOMP_loop_ull_ordered_static_start GOMP_loop_ull_ordered_runtime_start
        ] (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64) -> bool {
            IS_DYNAMIC.set(false);
            tasking::note(Note::Unsupported(Construct::Ordered));
            call()
        }
        [
            GOMP_loop_doacross_start GOMP_loop_doacross_static_start GOMP_loop_doacross_dynamic_start
            GOMP_loop_doacross_guided_start GOMP_loop_doacross_runtime_start GOMP_loop_ull_doacross_start
            GOMP_loop_ull_doacross_static_start GOMP_loop_ull_doacross_dynamic_start
            GOMP_loop_ull_doacross_guided_start GOMP_loop_ull_doacross_runtime_start
        ] (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> bool {
            tasking::note(Note::Unsupported(Construct::Doacross));
            call()
        }
        [GOMP_cancel] (kind: c_int, is_wanted: u8) -> bool {
            let is_cancelled = call();
            if is_cancelled {
                tasking::note(Note::Unsupported(Construct::Cancel));
            }
            is_cancelled
        }
    };
    wrappers.into_iter()
}

thread_local! {
    /// Whether this thread's latest `ordered` loop was given a dynamic schedule.
    static IS_DYNAMIC: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}
