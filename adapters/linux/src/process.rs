//! This process and its threads: their ids, exiting and forking.

use std::ffi::{OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The number of forks between the first process that made an [`Owner`] and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The system's id of the calling thread. A signal handler may call this.
pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid().cast_unsigned()
}

/// The path of the executable of the process `pid`.
pub fn executable_of(pid: u32) -> String {
    format!("/proc/{pid}/exe")
}

/// Those of the variables `names` that this process started with, each with the value that it had then.
pub fn initial_variables(names: &[&str]) -> Vec<(OsString, OsString)> {
    let all = std::fs::read("/proc/self/environ").unwrap_or_default();
    let find = |&name: &&str| {
        let value = |entry| <[u8]>::strip_prefix(entry, name.as_bytes())?.strip_prefix(b"=");
        let value = all.split(|&byte| byte == 0).find_map(value)?;
        Some((name.into(), OsStr::from_bytes(value).into()))
    };
    names.iter().filter_map(find).collect()
}

/// Has `exit` call `handler`, before the handlers that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function, and libc calls it no later than it unloads the module
    // that registered it. The call fails only for want of memory.
    unsafe { libc::atexit(handler) };
}

/// Has `exit` call `handler`, before the handlers that were registered earlier.
pub fn at_exit_once(handler: impl FnOnce() + Send + 'static) {
    type Handler = Box<dyn FnOnce() + Send>;
    unsafe extern "C" {
        static __dso_handle: c_void;
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            data: *mut c_void,
            module: *const c_void,
        ) -> c_int;
    }
    extern "C" fn call(handler: *mut c_void) {
        // SAFETY: it is the box that `at_exit_once` leaked, and libc calls each handler once.
        let handler = unsafe { Box::from_raw(handler.cast::<Handler>()) };
        handler();
    }
    let handler = Box::into_raw(Box::<Handler>::new(Box::new(handler)));
    // SAFETY: `call` takes the pointer as the box that it is. The handle is this module's, so libc
    // runs the handler no later than it unloads the module.
    unsafe { __cxa_atexit(call, handler.cast(), &raw const __dso_handle) };
}

/// Has `fork` call `handler` in each new child, before `fork` returns there.
///
/// The child has only the thread that forked, so a lock that another thread held stays locked.
pub fn at_fork_in_child(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function, and libc forgets it when it unloads the module that
    // registered it. The call fails only for want of memory.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Ends the process at once, with no exit handlers and no flushing. A signal handler may call this.
pub fn exit_immediately(status: i32) -> ! {
    // SAFETY: `_exit` runs no code of this process, so it cannot break any invariant.
    unsafe { libc::_exit(status) }
}

/// The process that made something. It tells a forked child, with no system call, that its copy of
/// that thing is its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(u32);

impl Owner {
    /// The calling process.
    pub fn this_process() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static COUNTING: Once = Once::new();
        COUNTING.call_once(|| at_fork_in_child(count_fork));
        Self(FORKS.load(Relaxed))
    }

    /// Whether the calling process is the owner, and not a child that was forked from it.
    #[inline]
    pub fn is_this_process(self) -> bool {
        FORKS.load(Relaxed) == self.0
    }
}
