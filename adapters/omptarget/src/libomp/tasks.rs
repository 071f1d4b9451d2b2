//! libomp's tasks on the host.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::{LazyLock, OnceLock};

use super::{NOWHERE, TASK_SIZE, TaskEntry, function};
use crate::abi::{Ident, c_array};

/// `kmp_depend_info_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dependence {
    address: usize,
    len: usize,
    flags: u8,
}

impl Dependence {
    /// Those of an `omp_depend_t`, which has their number in the record before them.
    ///
    /// # Safety
    /// `object` is initialised, and stays so for `'a`.
    pub(crate) unsafe fn of_object<'a>(object: *const Self) -> &'a [Self] {
        // SAFETY: the conditions are the caller's.
        unsafe { c_array(object, (*object.sub(1)).address) }
    }
}

type Dependences = *const Dependence;

/// The functions that make, and wait for, tasks.
pub(crate) struct Tasks {
    thread_number: unsafe extern "C" fn(*const Ident) -> i32,
    new: unsafe extern "C" fn(*const Ident, i32, i32, usize, usize, TaskEntry, i64) -> *mut c_void,
    submit:
        unsafe extern "C" fn(*const Ident, i32, *mut c_void, i32, Dependences, i32, Dependences),
    wait: unsafe extern "C" fn(*const Ident, i32, i32, Dependences, i32, Dependences),
    /// Older versions lack these two.
    has_team: Option<unsafe extern "C" fn(i32) -> bool>,
    handle: Option<unsafe extern "C" fn(i32) -> *mut *mut c_void>,
}

impl Tasks {
    /// A program without libomp has none.
    pub(crate) fn get() -> Option<&'static Self> {
        static TASKS: OnceLock<Option<Tasks>> = OnceLock::new();
        // SAFETY: these are the functions' types.
        let find = || unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                new: function(c"__kmpc_omp_target_task_alloc")?,
                submit: function(c"__kmpc_omp_task_with_deps")?,
                wait: function(c"__kmpc_omp_wait_deps")?,
                has_team: function(c"__kmpc_omp_has_task_team"),
                handle: function(c"__kmpc_omp_get_target_async_handle_ptr"),
            })
        };
        TASKS.get_or_init(find).as_ref()
    }

    /// Makes `work` a target task, which `taskwait` waits for.
    pub(crate) fn spawn<F: FnOnce()>(&self, after: &[Dependence], work: F) {
        extern "C" fn entry<F: FnOnce()>(_: i32, task: *mut c_void) -> i32 {
            // SAFETY: `spawn` put the box there, and a task runs once.
            let work = unsafe { task.byte_add(TASK_SIZE).cast::<Box<F>>().read() };
            work();
            0
        }
        let (size, count) = (TASK_SIZE + size_of::<Box<F>>(), (after.len() as u32).cast_signed());
        // libomp edits the list as it reads it.
        let mut after = after.to_vec();
        // SAFETY: this is the sequence that a compiler emits for `target nowait`. What follows
        // libomp's part of a task is its maker's.
        unsafe {
            let thread = (self.thread_number)(&NOWHERE);
            let task = (self.new)(&NOWHERE, thread, 0, size, 0, entry::<F>, -1);
            task.byte_add(TASK_SIZE).cast::<Box<F>>().write(Box::new(work));
            (self.submit)(&NOWHERE, thread, task, count, after.as_mut_ptr(), 0, null());
        }
    }

    /// Waits for the tasks that a directive depends on.
    ///
    /// # Safety
    /// The list is the compiler's, and has `count` entries.
    pub(crate) unsafe fn wait_for(&self, count: i32, list: Dependences) {
        // SAFETY: the conditions are the caller's.
        unsafe { (self.wait)(&NOWHERE, (self.thread_number)(&NOWHERE), count, list, 0, null()) };
    }

    /// Where the current task keeps its handle, if that is null and libomp would query it.
    pub(crate) fn handle_of_current(&self) -> Option<*mut *mut c_void> {
        // SAFETY: they have no conditions, and the task lives while this thread runs it.
        unsafe {
            let thread = (self.thread_number)(&NOWHERE);
            let is_queried = is_hidden_helper(thread) && self.has_team?(thread);
            Some(self.handle?(thread)).filter(|at| is_queried && !at.is_null() && (**at).is_null())
        }
    }
}

/// Whether libomp keeps this thread for target tasks. Only those may leave a handle behind: libomp
/// would never query an implicit task's, and cannot resume a tied task.
fn is_hidden_helper(thread: i32) -> bool {
    static ARE_AS_USUAL: LazyLock<bool> = LazyLock::new(|| {
        let variables = ["LIBOMP_USE_HIDDEN_HELPER_TASK", "LIBOMP_NUM_HIDDEN_HELPER_THREADS"];
        variables.into_iter().all(|name| std::env::var_os(name).is_none())
    });
    (1..=8).contains(&thread) && *ARE_AS_USUAL
}
