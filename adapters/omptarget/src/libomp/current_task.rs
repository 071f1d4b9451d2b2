//! The libomp task that this thread is running: making one, and learning what kind it is.

use std::ffi::c_void;
use std::sync::OnceLock;

use offsim_domain::{Address, HostAddr};
use offsim_runtime_host::get_or_race;

use super::symbols::{Routine, TASK_SIZE, Task, function};
use crate::abi::Ident;

const NOWHERE: &Ident = &Ident::NOWHERE;

/// Two of the flags that a compiler gives a task. libomp keeps them in the task's record.
const TIED: u16 = 1;
const FINAL: u16 = 2;

type TaskStep = unsafe extern "C" fn(&Ident, i32, *mut Task);

/// The functions that run code at once, as a task of its own.
pub(super) struct UndeferredTasks {
    pub(super) thread_number: extern "C" fn(&Ident) -> i32,
    pub(super) new: unsafe extern "C" fn(&Ident, i32, i32, usize, usize, Routine) -> *mut Task,
    begin: TaskStep,
    complete: TaskStep,
}

impl UndeferredTasks {
    pub(super) fn find() -> Option<Self> {
        // SAFETY: each field's type is the signature that libomp declares for that function.
        unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                new: function(c"__kmpc_omp_task_alloc")?,
                begin: function(c"__kmpc_omp_task_begin_if0")?,
                complete: function(c"__kmpc_omp_task_complete_if0")?,
            })
        }
    }

    /// Runs `body` as a tied task. It is given this thread's number.
    pub(super) fn run<T>(&self, body: impl FnOnce(i32) -> T) -> T {
        self.run_with_flags(TIED, body)
    }

    fn run_with_flags<T>(&self, flags: u16, body: impl FnOnce(i32) -> T) -> T {
        extern "C-unwind" fn never_called(_: i32, _: *mut Task) -> i32 {
            0
        }
        let thread = (self.thread_number)(NOWHERE);
        // SAFETY: the task is allocated on this thread, and its routine is never called.
        unsafe {
            let task = (self.new)(NOWHERE, thread, flags.into(), TASK_SIZE, 0, never_called);
            self.run_as(thread, task, || body(thread))
        }
    }

    /// Runs `body` as `task`, and frees the task.
    ///
    /// # Safety
    /// This `thread` has allocated the task, and has not submitted it.
    pub(super) unsafe fn run_as<T>(
        &self,
        thread: i32,
        task: *mut Task,
        body: impl FnOnce() -> T,
    ) -> T {
        // SAFETY: this is the sequence that a compiler emits for `task if(0)`, on the task's thread.
        unsafe {
            (self.begin)(NOWHERE, thread, task);
            let result = body();
            (self.complete)(NOWHERE, thread, task);
            result
        }
    }
}

/// The functions with which a task lets its work outlive its body. libomp has them from version 16.
///
/// The task leaves a *handle* in its record. libomp then queues the task again, and polls the handle
/// in place of running the body. It crashes if that is done to a tied task, and has no function that
/// tells whether a task is tied. So the flags are read from the record.
pub(crate) struct TaskHandles {
    thread_number: extern "C" fn(&Ident) -> i32,
    has_team: unsafe extern "C" fn(i32) -> bool,
    of_current_task: unsafe extern "C" fn(i32) -> *mut *mut c_void,
    /// How many bytes before its handle a task has its flags.
    flags_distance: usize,
}

impl TaskHandles {
    /// The functions, unless this libomp lacks them or its records are not as expected.
    pub(crate) fn get() -> Option<&'static Self> {
        static HANDLES: OnceLock<Option<TaskHandles>> = OnceLock::new();
        get_or_race(&HANDLES, Self::find).as_ref()
    }

    /// The size of a record differs between builds of libomp, so the flags are located in a task
    /// whose flags are known.
    fn find() -> Option<Self> {
        let tasks = UndeferredTasks::find()?;
        // SAFETY: each type is the signature that libomp declares for that function.
        let (has_team, of_current_task): (_, unsafe extern "C" fn(i32) -> *mut *mut c_void) = unsafe {
            (
                function(c"__kmpc_omp_has_task_team")?,
                function(c"__kmpc_omp_get_target_async_handle_ptr")?,
            )
        };
        let flags_distance = tasks.run_with_flags(TIED | FINAL, |thread| {
            // SAFETY: `thread` is this thread's own number.
            distance_to(TIED | FINAL, HostAddr::of(unsafe { of_current_task(thread) }).get())
        })?;
        Some(Self { thread_number: tasks.thread_number, has_team, of_current_task, flags_distance })
    }

    /// Where the current task keeps its handle, if the handle is null and libomp would poll it.
    /// That needs a deferred, untied task, and a team that can take the task up again.
    pub(crate) fn of_current_task(&self) -> Option<*mut *mut c_void> {
        let thread = (self.thread_number)(NOWHERE);
        // SAFETY: `thread` is this thread's own number. Its task's record lives while the task
        // runs, and every record has its flags at the distance that `find` has measured.
        unsafe {
            let handle = (self.has_team)(thread).then(|| (self.of_current_task)(thread))?;
            let flags = handle.byte_sub(self.flags_distance).cast::<u16>().read();
            (flags & (TIED | FINAL) == 0 && (*handle).is_null()).then_some(handle)
        }
    }
}

/// How far before `handle` a record has `flags`. A record starts on a cache line, with a 32-bit
/// number and then the flags.
fn distance_to(flags: u16, handle: u64) -> Option<usize> {
    const LINE: u64 = 64;
    const MAX_RECORD: u64 = 1024;
    let has_flags = |&at: &u64| {
        let mut found = [0; 2];
        offsim_linux::memory::read_own(at, &mut found).is_ok() && u16::from_ne_bytes(found) == flags
    };
    let lines = (handle.checked_sub(MAX_RECORD)? / LINE..handle / LINE).rev();
    lines.map(|line| line * LINE + 4).find(has_flags).map(|at| (handle - at) as usize)
}
