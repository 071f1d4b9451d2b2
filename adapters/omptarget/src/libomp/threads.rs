//! libomp on a device.

use std::env;
use std::ffi::{CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;

use super::marker::hide_marker_file;
use super::{NOWHERE, SONAME, TASK_SIZE, TaskEntry, function};
use crate::abi::Ident;

type TaskStep = unsafe extern "C" fn(*const Ident, i32, *mut c_void);

/// libomp, as a device's threads use it.
pub(crate) struct DeviceThreads {
    thread_number: unsafe extern "C" fn(*const Ident) -> i32,
    new_task: unsafe extern "C" fn(*const Ident, i32, i32, usize, usize, TaskEntry) -> *mut c_void,
    begin_task: TaskStep,
    complete_task: TaskStep,
    /// Older compilers' runtimes lack it, and their programs never ask for it.
    set_thread_limit: Option<unsafe extern "C" fn(*const Ident, i32, i32)>,
}

impl DeviceThreads {
    /// Loads and starts libomp, which every image needs: the host's `file`, or else the system's.
    ///
    /// # Safety
    /// No other thread is running.
    pub(crate) unsafe fn start(file: Option<&OsStr>) -> Option<Self> {
        let file = file.and_then(|file| CString::new(file.as_bytes()).ok());
        let file = file.as_deref().unwrap_or(SONAME);
        // SAFETY: libomp may be loaded at any time.
        unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
        let threads = Self::find()?;
        // SAFETY: libomp may be started on any thread, and the process has no other.
        hide_marker_file(|| unsafe { without_tools(|| _ = (threads.thread_number)(&NOWHERE)) });
        Some(threads)
    }

    /// The libomp that this process has.
    pub(crate) fn find() -> Option<Self> {
        // SAFETY: these are the functions' types.
        unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                new_task: function(c"__kmpc_omp_task_alloc")?,
                begin_task: function(c"__kmpc_omp_task_begin_if0")?,
                complete_task: function(c"__kmpc_omp_task_complete_if0")?,
                set_thread_limit: function(c"__kmpc_set_thread_limit"),
            })
        }
    }

    /// Runs `kernel` with at most `limit` threads. The limit is a setting of the current task, so
    /// the kernel gets a task of its own, which takes the limit away with it.
    pub(crate) fn with_limit(&self, limit: u32, kernel: impl FnOnce()) {
        const TIED: i32 = 1;
        extern "C" fn never_called(_: i32, _: *mut c_void) -> i32 {
            0
        }
        // SAFETY: this is the sequence that a compiler emits for an undeferred task.
        unsafe {
            let thread = (self.thread_number)(&NOWHERE);
            let task = (self.new_task)(&NOWHERE, thread, TIED, TASK_SIZE, 0, never_called);
            (self.begin_task)(&NOWHERE, thread, task);
            if let Some(set_thread_limit) = self.set_thread_limit {
                set_thread_limit(&NOWHERE, thread, limit.try_into().unwrap_or(i32::MAX));
            }
            kernel();
            (self.complete_task)(&NOWHERE, thread, task);
        }
    }
}

/// Keeps libomp from looking for an OMPT tool as it starts. A tool is the host's, as it is with a
/// GPU, and the search would slow each device's start.
///
/// # Safety
/// No other thread is running.
unsafe fn without_tools(start_libomp: impl FnOnce()) {
    const SWITCH: &str = "OMP_TOOL";
    let earlier = env::var_os(SWITCH);
    // SAFETY: the conditions are the caller's.
    unsafe {
        env::set_var(SWITCH, "disabled");
        start_libomp();
        earlier.map_or_else(|| env::remove_var(SWITCH), |value| env::set_var(SWITCH, value));
    }
}
