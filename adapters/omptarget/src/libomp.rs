//! What we need of libomp, the host OpenMP runtime. It is found at run time, since we do not link
//! against it.

use std::ffi::{CStr, c_int, c_void};

use crate::abi::Ident;

/// The value of `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Disabled,
    Default,
    Mandatory,
}

type Query = unsafe extern "C" fn() -> c_int;

/// The host's settings. A program without libomp has the defaults.
pub(crate) struct Settings {
    target_offload: Option<Query>,
    default_device: Option<Query>,
    thread_limit: Option<Query>,
}

impl Settings {
    pub(crate) fn find() -> Self {
        // SAFETY: these are the functions' types.
        unsafe {
            Self {
                target_offload: function(c"__kmpc_get_target_offload"),
                default_device: function(c"omp_get_default_device"),
                thread_limit: function(c"omp_get_thread_limit"),
            }
        }
    }

    #[inline]
    pub(crate) fn policy(&self) -> Policy {
        // SAFETY: it has no conditions.
        match self.target_offload.map(|query| unsafe { query() }) {
            Some(0) => Policy::Disabled,
            Some(2) => Policy::Mandatory,
            _ => Policy::Default,
        }
    }

    #[inline]
    pub(crate) fn default_device(&self) -> i64 {
        // SAFETY: it has no conditions.
        self.default_device.map_or(0, |query| unsafe { query() }).into()
    }

    /// The current task's limit on threads, if it has one.
    pub(crate) fn thread_limit(&self) -> Option<i32> {
        // SAFETY: it has no conditions.
        self.thread_limit.map(|query| unsafe { query() }).filter(|&limit| limit != i32::MAX)
    }
}

type TaskEntry = extern "C" fn(i32, *mut c_void) -> i32;
type TaskStep = unsafe extern "C" fn(*const Ident, i32, *mut c_void);

/// libomp in the device's process.
pub(crate) struct DeviceThreads {
    thread_number: unsafe extern "C" fn(*const Ident) -> i32,
    new_task: unsafe extern "C" fn(*const Ident, i32, i32, usize, usize, TaskEntry) -> *mut c_void,
    begin_task: TaskStep,
    complete_task: TaskStep,
    /// Older compilers' runtimes lack it, and their programs never ask for it.
    set_thread_limit: Option<unsafe extern "C" fn(*const Ident, i32, i32)>,
}

const NOWHERE: Ident = Ident { reserved: [0, 2, 0, 0], text: c";unknown;unknown;0;0;;".as_ptr() };

impl DeviceThreads {
    /// Loads and starts libomp, which every image needs.
    pub(crate) fn start() -> Option<Self> {
        // SAFETY: these are the functions' types, and libomp may be started on any thread.
        unsafe {
            libc::dlopen(c"libomp.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
            let threads = Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                new_task: function(c"__kmpc_omp_task_alloc")?,
                begin_task: function(c"__kmpc_omp_task_begin_if0")?,
                complete_task: function(c"__kmpc_omp_task_complete_if0")?,
                set_thread_limit: function(c"__kmpc_set_thread_limit"),
            };
            (threads.thread_number)(&NOWHERE);
            // A device may be killed at any moment, and must leave nothing behind then.
            remove_marker_file();
            Some(threads)
        }
    }

    /// Runs `kernel` with at most `limit` threads. The limit is a setting of the current task, so
    /// the kernel gets a task of its own, which takes the limit away with it.
    pub(crate) fn with_limit(&self, limit: u32, kernel: impl FnOnce()) {
        const TIED: i32 = 1;
        /// At least the size of `kmp_task_t`.
        const TASK_SIZE: usize = 64;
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

/// Removes the file by which libomp detects a second copy of itself in this process. libomp does
/// so only at a normal exit. It uses `/tmp` where `/dev/shm` is unusable.
pub(crate) fn remove_marker_file() {
    // SAFETY: it has no conditions.
    let user = unsafe { libc::getuid() };
    let name = format!("__KMP_REGISTERED_LIB_{}_{user}", std::process::id());
    let _ = std::fs::remove_file(format!("/dev/shm/{name}"))
        .or_else(|_| std::fs::remove_file(format!("/tmp/{name}")));
}

/// # Safety
/// `F` is the type of a pointer to the function `name`.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: an optional function pointer has the layout of `dlsym`'s result.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}
