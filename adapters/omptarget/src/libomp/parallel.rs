//! Parallel regions on libomp's threads, for kernels that do not start those threads themselves.

use std::ffi::c_int;
use std::sync::OnceLock;

use offsim_runtime_host::get_or_race;

use super::symbols::function;
use crate::abi::Ident;

const NOWHERE: &Ident = &Ident::NOWHERE;

/// What each thread of a team runs. It is given libomp's number for it, and its number in the team.
type Body<'a> = &'a (dyn Fn(&i32, &i32) + Sync);
type Microtask = extern "C" fn(&i32, &i32, &Body<'_>);

/// The functions that start a team of threads, and those that its members call.
pub(crate) struct Parallel {
    thread_number: extern "C" fn(&Ident) -> i32,
    number_in_team: extern "C" fn() -> c_int,
    push_num_threads: unsafe extern "C" fn(&Ident, i32, i32),
    fork: unsafe extern "C" fn(&Ident, i32, Microtask, ...),
    barrier: unsafe extern "C" fn(&Ident, i32),
}

impl Parallel {
    /// The functions, unless this process has no libomp.
    pub(crate) fn get() -> Option<&'static Self> {
        static PARALLEL: OnceLock<Option<Parallel>> = OnceLock::new();
        get_or_race(&PARALLEL, Self::find).as_ref()
    }

    fn find() -> Option<Self> {
        // SAFETY: each field's type is the signature that libomp declares for that function.
        unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                number_in_team: function(c"omp_get_thread_num")?,
                push_num_threads: function(c"__kmpc_push_num_threads")?,
                fork: function(c"__kmpc_fork_call")?,
                barrier: function(c"__kmpc_barrier")?,
            })
        }
    }

    /// Runs `body` on each thread of a new team, whose size libomp chooses unless `threads` does.
    pub(crate) fn run(&self, threads: Option<i32>, body: Body<'_>) {
        extern "C" fn microtask(thread: &i32, in_team: &i32, body: &Body<'_>) {
            body(thread, in_team);
        }
        // SAFETY: this is the sequence that a compiler emits for `parallel`, on this thread. The
        // microtask takes the one argument that follows it, which outlives the team.
        unsafe {
            if let Some(threads) = threads {
                (self.push_num_threads)(NOWHERE, (self.thread_number)(NOWHERE), threads);
            }
            (self.fork)(NOWHERE, 1, microtask, &raw const body);
        }
    }

    /// This thread's number in its team.
    pub(crate) fn number_in_team(&self) -> u64 {
        (self.number_in_team)().unsigned_abs().into()
    }

    /// Waits until each thread of this thread's team has called this.
    pub(crate) fn barrier(&self) {
        // SAFETY: libomp is given this thread's own number.
        unsafe { (self.barrier)(NOWHERE, (self.thread_number)(NOWHERE)) }
    }
}
