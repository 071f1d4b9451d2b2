//! Following the C library's threads and locks.

use std::ffi::{CStr, c_int, c_void};

use offsim_domain::order::{Clock, Task};
use offsim_linux::instrumented::runs_instrumented_code;
use offsim_linux::interpose::defines;
use offsim_linux::mailbox::Mailbox;
use offsim_linux::modules::{Module, with_module_at};
use offsim_linux::stack::thread_stack;
use offsim_linux::thread::current_handle;
use offsim_linux::{wrap, wrappers};

use super::meetings;
use super::strands::{self, Presence, Strand};

/// A module that defines one of these uses locks for its own ends: an allocator, which the wrappers
/// themselves call, an OpenMP library, the unwinder, or one of our runtimes.
const OWN_ENDS: [&CStr; 6] = [
    c"malloc",
    c"__kmpc_fork_call",
    c"GOMP_parallel",
    c"_Unwind_Find_FDE",
    c"offsim_check_connect",
    c"offsim_check_connect_gomp",
];

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What a new thread is given.
struct Start {
    routine: Routine,
    argument: *mut c_void,
    clock: Clock,
    presence: Presence,
}

/// Told of each thread's stack as the thread ends, since a later thread may get it.
static FORGET: std::sync::OnceLock<fn(&Strand)> = std::sync::OnceLock::new();

static MAILBOX: std::sync::OnceLock<&Mailbox> = std::sync::OnceLock::new();

/// A lock that is taken within the allocator orders nothing of the program's, and noting it would allocate.
fn is_programs() -> bool {
    MAILBOX.get().is_some_and(|mailbox| !mailbox.is_allocating())
}

fn acquire(key: u64) {
    is_programs().then(|| meetings::acquire(key));
}

fn release(key: u64) {
    is_programs().then(|| meetings::release(key));
}

/// Starts to follow the threads. `forget` is shown each one's task as it ends.
///
/// # Safety
/// No other thread redirects a function meanwhile.
pub(crate) unsafe fn follow(mailbox: &'static Mailbox, forget: fn(&Strand)) {
    MAILBOX.get_or_init(|| mailbox);
    FORGET.get_or_init(|| forget);
    let wrappers = wrappers! { |call, original|
        [pthread_create] (thread: u64, attributes: u64, routine: Routine, argument: *mut c_void) -> c_int {
            if !is_instrumented(routine) {
                return call();
            }
            let (clock, presence) = (strands::clock(), Presence::of_host_work());
            let start = Box::into_raw(Box::new(Start { routine, argument, clock, presence }));
            // SAFETY: `run` takes that box, and does what the program's routine does.
            let status = unsafe { original(thread, attributes, run, start.cast()) };
            if status != 0 {
                // SAFETY: no thread has started, so the box is still ours.
                drop(unsafe { Box::from_raw(start) });
            }
            status
        }
        // The arguments that some of these lack are in registers, so passing them on does no harm.
        [
            pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np
            pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock pthread_mutex_clocklock
            pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_timedrdlock
            pthread_rwlock_clockrdlock pthread_rwlock_wrlock pthread_rwlock_trywrlock
            pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock pthread_spin_lock
            pthread_spin_trylock sem_wait sem_trywait sem_timedwait sem_clockwait mtx_lock mtx_trylock
            mtx_timedlock thrd_join
        ] (key: u64, second: u64, third: u64, fourth: u64) -> c_int {
            let status = call();
            if status == 0 {
                acquire(key);
            }
            status
        }
        [
            pthread_mutex_unlock pthread_rwlock_unlock pthread_spin_unlock sem_post mtx_unlock
            pthread_cond_signal pthread_cond_broadcast cnd_signal cnd_broadcast
        ] (key: u64) -> c_int {
            release(key);
            call()
        }
        [
            pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait
        ] (condition: u64, mutex: u64, third: u64, fourth: u64) -> c_int {
            release(mutex);
            let status = call();
            [mutex, condition].into_iter().for_each(acquire);
            status
        }
        [pthread_barrier_wait] (key: u64) -> c_int {
            release(key);
            let status = call();
            acquire(key);
            status
        }
        [pthread_once] (key: u64, routine: unsafe extern "C-unwind" fn()) -> c_int {
            ONCE.set(Some((key, routine)));
            // SAFETY: `run_once` does what the program's routine does.
            let status = unsafe { original(key, run_once) };
            acquire(key);
            status
        }
    };
    let is_spared = |module: Module<'_>| OWN_ENDS.iter().any(|name| defines(module, name));
    // SAFETY: each wrapper has its function's prototype, and passes the call on. This library is never
    // unloaded, and the caller rules out other threads.
    if unsafe { wrap::install(&wrappers, is_spared) }.is_ok() {
        strands::see_threads();
    }
}

fn is_instrumented(routine: Routine) -> bool {
    with_module_at((routine as *const ()).addr() as u64, runs_instrumented_code).unwrap_or(false)
}

/// # Safety
/// `start` is a box of a [`Start`], whose routine is sound to call with its argument.
unsafe extern "C-unwind" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: only `pthread_create`'s wrapper passes this function on, with such a box.
    let Start { routine, argument, clock, presence } = *unsafe { Box::from_raw(start.cast()) };
    let mut strand = Strand::new(Task::after(clock));
    (strand.presence, strand.own[0]) = (Some(presence), thread_stack().unwrap_or_default());
    strands::push(strand);
    let _ending = Ending;
    // SAFETY: this is the call that the program asked for.
    unsafe { routine(argument) }
}

/// Ends the calling thread's task as it is dropped. `pthread_exit` and a cancellation unwind through it too.
struct Ending;

impl Drop for Ending {
    fn drop(&mut self) {
        release(current_handle());
        if let Some((strand, forget)) = strands::pop().zip(FORGET.get()) {
            forget(&strand);
        }
    }
}

thread_local! {
    /// The control word and the routine of this thread's latest call of `pthread_once`.
    static ONCE: std::cell::Cell<Option<(u64, unsafe extern "C-unwind" fn())>> =
        const { std::cell::Cell::new(None) };
}

/// # Safety
/// The thread's latest call of `pthread_once` has come to its routine.
unsafe extern "C-unwind" fn run_once() {
    if let Some((key, routine)) = ONCE.take() {
        // SAFETY: this is the call that the program asked for.
        unsafe { routine() };
        release(key);
    }
}
