//! Running the task of a `nowait` construct on the thread that creates it.
//!
//! libomp gives such tasks to eight helper threads, which spin while any is pending and take the cores from the device.
//! So a task that has nothing to wait for runs at once. If it leaves [work behind](leave_behind), a helper's task with
//! the same dependences takes its place. Later tasks go to the helpers too, until they have no more to do.
//!
//! A process with a monitor has the wrappers of [`monitored_tasks`](super::monitored_tasks) in place of these.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use offsim_domain::{Address, HostAddr};
use offsim_linux::modules::Module;
use offsim_linux::sync::Mutex;
use offsim_linux::wrap::{self, Wrapper};
use offsim_linux::{interpose, modules, wrappers};
use offsim_runtime_host::get_or_race;

use super::current_task::UndeferredTasks;
use super::symbols::{Routine, Task, function};
use super::tasks::{Dependence, Tasks};
use crate::abi::{Ident, c_array};

/// The flag of a task whose private objects may own what it maps. They must last until its region is over.
const HAS_DESTRUCTORS: i32 = 8;

type Work = Box<dyn FnOnce() + Send>;

struct Library {
    undeferred: UndeferredTasks,
    tasks: &'static Tasks,
    /// Whether libomp may discard a task. It would discard the one that ends a region, too.
    can_cancel: extern "C" fn() -> c_int,
    /// Whether the runtime would take a kernel off the hands of a thread that ran a task now.
    can_leave_behind: fn() -> bool,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();
/// The number of [`Pending`] values.
static PENDING: AtomicUsize = AtomicUsize::new(0);
/// Whether a task of the host's has had dependences. A target task might have to wait for such a task.
static HOST_HAS_DEPENDENCES: AtomicBool = AtomicBool::new(false);
/// The routine of each task that is allocated for the helpers, and has not started.
static ROUTINES: Mutex<BTreeMap<usize, (Routine, Pending)>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The task that this thread has allocated to run at once.
    static NEXT: Cell<*mut Task> = const { Cell::new(std::ptr::null_mut()) };
    /// Where the task that this thread is running at once may leave work.
    static LEFT: Cell<Option<*mut Option<Work>>> = const { Cell::new(None) };
}

/// Stands for work in the background, which later tasks might have to wait for. That only decides where they run:
/// libomp keeps them in order wherever they do.
pub(crate) struct Pending(());

impl Pending {
    pub(crate) fn new() -> Self {
        PENDING.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        PENDING.fetch_sub(1, Relaxed);
    }
}

/// Takes over the program's target tasks, if the binary that contains `address` has any. If it cannot, they stay with the
/// helpers.
///
/// # Safety
/// No other thread is redirecting functions.
pub(crate) unsafe fn take_over(address: HostAddr, can_leave_behind: fn() -> bool) {
    let has_target_tasks =
        |module: Module<'_>| interpose::calls(module, c"__kmpc_omp_target_task_alloc");
    if LIBRARY.get().is_some()
        || modules::with_module_at(address.get(), has_target_tasks) != Some(true)
    {
        return;
    }
    // SAFETY: the function takes nothing, and returns an `int`.
    let can_cancel = unsafe { function(c"omp_get_cancellation") };
    let (Some(undeferred), Some(tasks), Some(can_cancel)) =
        (UndeferredTasks::find(), Tasks::get(), can_cancel)
    else {
        return;
    };
    get_or_race(&LIBRARY, || Library { undeferred, tasks, can_cancel, can_leave_behind });
    // A module that was loaded earlier may have submitted its tasks unseen.
    let has_host_tasks = |module: Module<'_>| {
        let submit = c"__kmpc_omp_task_with_deps";
        interpose::calls(module, submit)
            && !interpose::defines(module, submit)
            && !has_target_tasks(module)
    };
    if modules::find_map(|module| has_host_tasks(module).then_some(())).is_some() {
        HOST_HAS_DEPENDENCES.store(true, Relaxed);
    }
    // SAFETY: each wrapper has the type and the meaning of its function, even without the others. This library is never
    // unloaded, and the caller rules out other threads.
    let _ = unsafe { wrap::install(&all(), |_| false) };
}

/// Has a helper do `work` as the rest of the task that this thread is running at once. Without such a task, it does
/// the work itself.
pub(crate) fn leave_behind(work: impl FnOnce() + Send + 'static) {
    match LEFT.take() {
        // SAFETY: `run_at_once` takes the pointer back before its variable goes, and uses that only afterwards.
        Some(left) => unsafe { *left = Some(Box::new(work)) },
        None => work(),
    }
}

fn all() -> [Wrapper; 3] {
    wrappers! { |call, original|
        [__kmpc_omp_target_task_alloc] (
            place: *const Ident, thread: c_int, flags: i32, size: usize, shared: usize, routine: Routine, device: i64
        ) -> *mut Task {
            let library = LIBRARY.wait();
            let is_free = PENDING.load(Relaxed) == 0 && !HOST_HAS_DEPENDENCES.load(Relaxed);
            if is_free && flags & HAS_DESTRUCTORS == 0 && (library.can_cancel)() == 0 && (library.can_leave_behind)() {
                // SAFETY: an ordinary task takes the same arguments, but for the device.
                NEXT.set(unsafe { (library.undeferred.new)(&Ident::NOWHERE, thread, flags, size, shared, routine) });
                return NEXT.get();
            }
            // SAFETY: only the routine differs from the program's own call, and ours runs that one.
            let task = unsafe { original(place, thread, flags, size, shared, run_on_helper, device) };
            ROUTINES.lock().insert(task.addr(), (routine, Pending::new()));
            task
        }
        [__kmpc_omp_task] (place: u64, thread: c_int, task: *mut Task) -> c_int {
            // SAFETY: the program has allocated and filled the task on this thread.
            if take_if_next(task) { unsafe { run_at_once(thread, task, [&[], &[]]) } } else { call() }
        }
        [__kmpc_omp_task_with_deps] (
            place: u64, thread: c_int, task: *mut Task, count: c_int, list: *const Dependence, others: c_int,
            rest: *const Dependence
        ) -> c_int {
            if take_if_next(task) {
                let lists = [(count, list), (others, rest)];
                // SAFETY: the program has allocated and filled the task on this thread, and each list has its count.
                return unsafe {
                    for (count, list) in lists.into_iter().filter(|it| it.0 > 0) {
                        LIBRARY.wait().tasks.wait_for(count, list);
                    }
                    run_at_once(thread, task, lists.map(|(count, list)| c_array(list, count.try_into().unwrap_or(0))))
                };
            }
            if !HOST_HAS_DEPENDENCES.load(Relaxed) && !ROUTINES.lock().contains_key(&task.addr()) {
                HOST_HAS_DEPENDENCES.store(true, Relaxed);
            }
            call()
        }
    }
}

fn take_if_next(task: *mut Task) -> bool {
    NEXT.replace(std::ptr::null_mut()) == task
}

/// Runs a task in place of submitting it, and returns what libomp does for that.
///
/// # Safety
/// The program has allocated and filled `task` on this `thread`, and the tasks that it depends on are over.
unsafe fn run_at_once(thread: c_int, task: *mut Task, dependences: [&[Dependence]; 2]) -> c_int {
    let (library, mut left) = (LIBRARY.wait(), None);
    let outer = LEFT.replace(Some(&raw mut left));
    // SAFETY: the task is new, and a task's record starts with its routine, which libomp would call in this way.
    unsafe { library.undeferred.run_as(thread, task, || ((*task).routine)(thread, task)) };
    LEFT.set(outer);
    if let Some(work) = left {
        // SAFETY: the work borrows nothing, and may run on any thread.
        unsafe { library.tasks.spawn(&dependences.concat(), work) };
    }
    0
}

/// # Safety
/// libomp has made `task` the current one of this `thread`.
unsafe extern "C-unwind" fn run_on_helper(thread: c_int, task: *mut Task) -> c_int {
    let found = ROUTINES.lock().remove(&task.addr());
    // SAFETY: this is the task's own routine, which libomp would call in the same way.
    found.map_or(0, |(routine, _pending)| unsafe { routine(thread, task) })
}
