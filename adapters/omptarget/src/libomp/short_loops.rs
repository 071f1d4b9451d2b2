//! Running a device's parallel loops on one thread, where [their times](LoopTimes) show that to be quicker.
//!
//! A loop keeps its team if its results could tell the difference: if it has a reduction, whose rounding depends on the
//! number of threads, or if it asks about its threads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use offsim_domain::DeviceAddr;
use offsim_domain::openmp::{LoopTimes, Threads};
use offsim_domain::shape::Extent;
use offsim_linux::wrap::{self, Wrapper};
use offsim_linux::wrappers;

use super::symbols::function;
use crate::abi::Ident;

/// A user who sets one of these, or an [`Extent`], has chosen a region's threads.
const SHAPE_VARIABLES: [&str; 4] =
    ["OMP_NUM_TEAMS", "OMP_NUM_THREADS", "OMP_TEAMS_THREAD_LIMIT", "OMP_DYNAMIC"];

/// It is odd if a kernel has depended on its threads since the latest loop began, and only grows.
static DEPENDENCES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The times of each kernel at each scale, or none for one that keeps its team.
    static LOOPS: RefCell<BTreeMap<(DeviceAddr, u8), Option<LoopTimes>>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) struct ShortLoops {
    thread_number: extern "C" fn(&Ident) -> i32,
    push_num_teams: unsafe extern "C" fn(&Ident, i32, i32, i32),
    count_cores: extern "C" fn() -> c_int,
}

impl ShortLoops {
    /// Starts to watch the calls of all later images, unless the user has chosen the threads.
    ///
    /// # Safety
    /// No other thread is running.
    pub(super) unsafe fn start() -> Option<Self> {
        let extents = [Extent::Teams, Extent::Threads].map(Extent::variable);
        let is_set = |name| std::env::var_os(name).is_some_and(|it| !it.is_empty());
        if SHAPE_VARIABLES.into_iter().chain(extents).any(is_set) {
            return None;
        }
        // SAFETY: each wrapper passes on every word that its function takes. On x86-64, a further word is only a register
        // that nobody reads. This library is never unloaded, and no other thread is running.
        unsafe { wrap::install(&wrappers(), |_| false) }.ok()?;
        // SAFETY: each field's type is the signature that libomp declares for that function.
        unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                push_num_teams: function(c"__kmpc_push_num_teams")?,
                count_cores: function(c"omp_get_num_procs")?,
            })
        }
    }

    /// Runs a `kernel` that is one `teams` construct with no clause for its shape. `key` is its function and its scale.
    pub(super) fn run(&self, key: (DeviceAddr, u8), kernel: impl FnOnce()) {
        let known = LOOPS.with_borrow(|loops| loops.get(&key).copied());
        let Some(mut times) = known.unwrap_or_else(|| Some(LoopTimes::new(self.team_size())))
        else {
            return kernel();
        };
        if times.next() == Threads::One {
            // SAFETY: this is what a compiler emits for `num_teams(1) thread_limit(1)`, on this thread.
            unsafe {
                (self.push_num_teams)(&Ident::NOWHERE, (self.thread_number)(&Ident::NOWHERE), 1, 1);
            };
        }
        let make_even = |count: u64| (count % 2 == 1).then_some(count + 1);
        let before = DEPENDENCES
            .fetch_update(Relaxed, Relaxed, make_even)
            .map_or_else(|even| even, |odd| odd + 1);
        let start = Instant::now();
        kernel();
        times.record(start.elapsed());
        // A kernel on another thread may have been the one, which only costs time.
        let is_free = DEPENDENCES.load(Relaxed) == before;
        LOOPS.with_borrow_mut(|loops| loops.insert(key, is_free.then_some(times)));
    }

    fn team_size(&self) -> u32 {
        (self.count_cores)().unsigned_abs()
    }
}

fn wrappers() -> [Wrapper; 14] {
    fn note_dependence() {
        if DEPENDENCES.load(Relaxed).is_multiple_of(2) {
            DEPENDENCES.fetch_or(1, Relaxed);
        }
    }
    wrappers! { |call, original|
        [
            omp_get_thread_num omp_get_num_threads omp_get_max_threads omp_get_thread_limit omp_in_parallel
            omp_get_team_size omp_get_ancestor_thread_num omp_get_active_level
        ] (level: c_int) -> c_int {
            note_dependence();
            call()
        }
        [__kmpc_push_num_threads __kmpc_push_num_teams __kmpc_push_num_teams_51] (
            place: u64, thread: c_int, first: c_int, second: c_int, third: c_int
        ) -> () {
            note_dependence();
            call();
        }
        [__kmpc_reduce __kmpc_reduce_nowait __kmpc_taskred_modifier_init] (
            place: u64, thread: u64, count: u64, size: u64, data: u64, combine: u64, key: u64
        ) -> u64 {
            note_dependence();
            call()
        }
    }
}
