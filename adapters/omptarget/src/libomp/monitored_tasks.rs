//! Telling a monitor about libomp's explicit tasks, and about the waits for them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use offsim_domain::check::Construct;
use offsim_domain::order::{self, Awaited};
use offsim_linux::stack::stack_pointer;
use offsim_linux::sync::Mutex;
use offsim_linux::wrap::Wrapper;
use offsim_linux::wrappers;
use offsim_openmp_shared::tasking;
use offsim_ports::tasking::{Child, Monitor, Note, Sort};

use super::current_task::UndeferredTasks;
use super::symbols::{Routine, Task, function};
use super::tasks::Dependence;
use crate::abi::{Ident, c_array};

type List = *const Dependence;

/// libomp's own functions.
struct Library {
    undeferred: UndeferredTasks,
    wait: unsafe extern "C" fn(u64, c_int, c_int, List, c_int, List),
}

/// What is kept of a task from its allocation to its end.
struct Record {
    sort: Sort,
    /// All its memory: its record, its private variables and its pointers to shared ones.
    data: Range<u64>,
    routine: Routine,
    /// It is there from the task's submission to its start.
    child: Option<Child>,
    /// Whether the task has submitted itself, as an untied one does to go on with its next part.
    has_next_part: bool,
    is_running: bool,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();
static TASKS: Mutex<BTreeMap<usize, Record>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The routine and the size of the tasks of this thread's innermost `taskloop`.
    static TASKLOOP: Cell<Option<(Routine, u64)>> = const { Cell::new(None) };
}

/// The wrappers, unless the process has no libomp.
pub(super) fn all() -> Option<Vec<Wrapper>> {
    const DETACHED: i32 = 0x40;
    // SAFETY: the field's type is the signature that libomp declares for this function.
    let wait = unsafe { function(c"__kmpc_omp_wait_deps") }?;
    let library = Library { undeferred: UndeferredTasks::find()?, wait };
    LIBRARY.get_or_init(|| library);
    Some(Vec::from(wrappers! { |call, original|
        [__kmpc_omp_task_alloc] (
            place: u64, thread: c_int, flags: i32, size: usize, shared: usize, routine: Routine
        ) -> *mut Task {
            let sort = if flags & DETACHED == 0 { Sort::Plain } else { Sort::Detached };
            register(call(), sort, [size, shared], routine)
        }
        // libomp would give the task to threads of its own, which only it can wait for.
        [__kmpc_omp_target_task_alloc] (
            place: u64, thread: c_int, flags: i32, size: usize, shared: usize, routine: Routine, device: i64
        ) -> *mut Task {
            // SAFETY: an ordinary task takes the same arguments, but for the device.
            let task = unsafe { (LIBRARY.wait().undeferred.new)(&Ident::NOWHERE, thread, flags, size, shared, routine) };
            register(task, Sort::Target, [size, shared], routine)
        }
        [__kmpc_omp_task] (place: u64, thread: c_int, task: *mut Task) -> c_int {
            // SAFETY: the program has allocated the task, and lists no dependences.
            unsafe { submit((place, thread), task, [(0, std::ptr::null()); 2], call) }
        }
        [__kmpc_omp_task_with_deps] (
            place: u64, thread: c_int, task: *mut Task, count: c_int, list: List, others: c_int, rest: List
        ) -> c_int {
            // SAFETY: the program has allocated the task, and each list has its count.
            unsafe { submit((place, thread), task, [(count, list), (others, rest)], call) }
        }
        [__kmpc_omp_task_begin_if0] (place: u64, thread: c_int, task: *mut Task) -> () {
            call();
            let data = with_record(task, |record| {
                record.is_running = true;
                record.data.clone()
            });
            if let Some((monitor, data)) = tasking::monitor().zip(data) {
                monitor.begin(Child { data, ..monitor.spawn(&[], Sort::Undeferred) }, stack_pointer());
            }
        }
        [__kmpc_omp_task_complete_if0] (place: u64, thread: c_int, task: *mut Task) -> () {
            // SAFETY: the task is the program's, and is running on this thread.
            unsafe { run_further_parts(thread, task) };
            let record = TASKS.lock().remove(&task.addr());
            record.and(tasking::monitor()).inspect(|monitor| monitor.end());
            call();
        }
        [__kmpc_omp_wait_deps __kmpc_omp_taskwait_deps_51] (
            place: u64, thread: c_int, count: c_int, list: List, others: c_int, rest: List, nowait: c_int
        ) -> () {
            // SAFETY: each list has its count.
            let dependences = unsafe { read([(count, list), (others, rest)]) };
            tasking::wait(Awaited::Dependences(&dependences), call);
        }
        [__kmpc_omp_taskwait] (place: u64, thread: c_int) -> c_int {
            tasking::wait(Awaited::Children, call)
        }
        [__kmpc_taskgroup] (place: u64, thread: c_int) -> () {
            tasking::monitor().inspect(|monitor| monitor.open_group());
            call();
        }
        [__kmpc_end_taskgroup] (place: u64, thread: c_int) -> () {
            tasking::wait(Awaited::Group, call);
        }
        // libomp makes copies of the task. They run at once, so that this thread knows whose they are.
        [__kmpc_taskloop __kmpc_taskloop_5] (
            place: u64, thread: c_int, task: *mut Task, is_deferred: c_int, first: u64, last: u64,
            step: u64, no_group: u64, schedule: u64, grain: u64, eleventh: u64, twelfth: u64
        ) -> () {
            let Some(Record { routine, data, .. }) = TASKS.lock().remove(&task.addr()) else { return call() };
            let outer = TASKLOOP.replace(Some((routine, data.end - data.start)));
            // SAFETY: the task is the program's, and `run_chunk` runs its routine. Nothing else differs
            // from the program's own call but its `if` clause.
            unsafe {
                (*task).routine = run_chunk;
                original(place, thread, task, 0, first, last, step, no_group, schedule, grain, eleventh, twelfth);
            }
            TASKLOOP.set(outer);
        }
        [__kmpc_taskred_init __kmpc_taskred_modifier_init] (a: u64, b: u64, c: u64, d: u64, e: u64) -> u64 {
            tasking::note(Note::Unsupported(Construct::TaskReduction));
            call()
        }
    }))
}

fn register(
    task: *mut Task,
    sort: Sort,
    [size, shared]: [usize; 2],
    routine: Routine,
) -> *mut Task {
    if tasking::monitor().is_some() {
        let data = task.addr() as u64..(task.addr() + size.next_multiple_of(8) + shared) as u64;
        tasking::note(Note::Allocated(data.clone()));
        let record =
            Record { sort, data, routine, child: None, has_next_part: false, is_running: false };
        TASKS.lock().insert(task.addr(), record);
    }
    task
}

fn with_record<T>(task: *mut Task, body: impl FnOnce(&mut Record) -> T) -> Option<T> {
    TASKS.lock().get_mut(&task.addr()).map(body)
}

/// # Safety
/// Each list has as many entries as its count says.
unsafe fn read(lists: [(c_int, List); 2]) -> Vec<order::Dependence> {
    // SAFETY: each list has its count.
    let entries =
        |(count, list): (c_int, List)| unsafe { c_array(list, count.try_into().unwrap_or(0)) };
    lists.into_iter().flat_map(entries).filter_map(Dependence::meaning).collect()
}

/// Starts a task. `call` hands it to libomp.
///
/// # Safety
/// The task is one that the program has allocated and filled, on this `thread`. Each list has as many
/// entries as its count says.
unsafe fn submit(
    (place, thread): (u64, c_int),
    task: *mut Task,
    lists: [(c_int, List); 2],
    call: impl FnOnce() -> c_int,
) -> c_int {
    let note_part = |it: &mut Record| {
        it.has_next_part = it.is_running;
        (!it.is_running).then(|| (it.sort, it.data.clone()))
    };
    let (sort, data) = match with_record(task, note_part) {
        Some(Some(found)) => found,
        Some(None) => return 0,
        None => return call(),
    };
    let library = LIBRARY.wait();
    let run_here = move || {
        // SAFETY: the program has allocated the task on this thread, libomp has not seen it yet, and `run_as` makes it current.
        unsafe { library.undeferred.run_as(thread, task, || run(thread, task)) };
    };
    // SAFETY: each list has its count.
    let dependences = unsafe { read(lists) };
    let monitor = tasking::monitor();
    if let Some(monitor) =
        monitor.filter(|&it| sort == Sort::Target && tasking::can_await(it, &dependences))
    {
        let [(count, list), (others, rest)] = lists;
        // SAFETY: each list has its count.
        let wait = || unsafe { (library.wait)(place, thread, count, list, others, rest) };
        tasking::issue_target(monitor, &dependences, wait, run_here);
        return 0;
    }
    let child = monitor.map(|monitor| Child { data, ..monitor.spawn(&dependences, sort) });
    with_record(task, |record| record.child = child);
    if tasking::takes_turns() {
        run_here();
        return 0;
    }
    // SAFETY: libomp has not seen the task yet, and `run` runs its routine.
    unsafe { (*task).routine = run };
    call()
}

/// Runs a task that was submitted.
///
/// # Safety
/// libomp has made `task` the current one of this `thread`.
unsafe extern "C-unwind" fn run(thread: c_int, task: *mut Task) -> c_int {
    let start = |record: &mut Record| {
        (record.is_running, record.has_next_part) = (true, true);
        record.child.take()
    };
    // SAFETY: the task is running on this thread.
    let body = || unsafe { run_further_parts(thread, task) };
    match with_record(task, start).flatten().zip(tasking::monitor()) {
        Some((child, monitor)) => tasking::run_task(monitor, child, body),
        None => body(),
    }
    TASKS.lock().remove(&task.addr());
    0
}

/// # Safety
/// `task` is running on this `thread`.
unsafe fn run_further_parts(thread: c_int, task: *mut Task) {
    let next =
        |record: &mut Record| std::mem::take(&mut record.has_next_part).then_some(record.routine);
    while let Some(routine) = with_record(task, next).flatten() {
        // SAFETY: this is the task's own routine, which libomp would call in the same way.
        unsafe { routine(thread, task) };
    }
}

/// # Safety
/// `task` is a copy of the task of this `thread`'s innermost `taskloop`.
unsafe extern "C-unwind" fn run_chunk(thread: c_int, task: *mut Task) -> c_int {
    let Some((routine, len)) = TASKLOOP.get() else { return 0 };
    let data = task.addr() as u64..task.addr() as u64 + len;
    let spawn =
        |monitor: &dyn Monitor| Child { data: data.clone(), ..monitor.spawn(&[], Sort::Plain) };
    let child = tasking::monitor().map(spawn);
    let record =
        Record { sort: Sort::Plain, data, routine, child, has_next_part: false, is_running: false };
    TASKS.lock().insert(task.addr(), record);
    // SAFETY: libomp has made the copy this thread's current task.
    unsafe { run(thread, task) }
}
