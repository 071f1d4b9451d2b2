//! Threads: starting them unnoticed, placing them on cores, and putting them to sleep.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::process::{Pid, Resource, getrlimit};
use rustix::thread::{CpuSet, futex, sched_getaffinity, sched_setaffinity};

use crate::signal::Blocked;

/// Starts a detached thread with all signals blocked, so that it takes none of the program's.
///
/// Unlike a `std::thread`, it does not take the loader's lock as it starts, so a library's
/// constructor may wait for it. A panic in `work` aborts the process.
pub fn spawn_quiet(
    name: &'static CStr,
    stack_size: Option<usize>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    type Body = Box<dyn FnOnce() + Send>;
    extern "C" fn start(body: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn_quiet` leaked this box, and gave it to this thread alone.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        body();
        null_mut()
    }
    let body = Box::into_raw(Box::<Body>::new(Box::new(move || {
        set_name(name);
        work();
    })));
    let (attributes, mut thread) = (Attributes::new(stack_size), 0);
    let _inherited_by_the_thread = Blocked::all();
    // SAFETY: the attributes are initialised, and `start` takes `body` as the box that it is. If no
    // thread starts, the box is still ours. If one does, nobody else has its handle.
    unsafe {
        let errno =
            libc::pthread_create(&raw mut thread, &raw const attributes.0, start, body.cast());
        if errno == 0 {
            libc::pthread_detach(thread);
        } else {
            drop(Box::from_raw(body));
        }
        check(errno)
    }
}

/// An initialised `pthread_attr_t`.
struct Attributes(libc::pthread_attr_t);

impl Attributes {
    fn new(stack_size: Option<usize>) -> Self {
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: in glibc the first call cannot fail, and initialises a struct that may be moved
        // and that owns no memory while only its stack size is set.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            if let Some(size) = stack_size {
                let size = size.max(libc::PTHREAD_STACK_MIN);
                libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
            }
            Self(attributes.assume_init())
        }
    }
}

/// Makes an error of the number that a function of pthreads or of `posix_spawn` returns.
pub(crate) fn check(errno: c_int) -> io::Result<()> {
    if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) }
}

/// Sets the stack size of the threads that are started from now on without one of their own.
pub fn set_default_stack_size(size: usize) -> io::Result<()> {
    unsafe extern "C" {
        fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> c_int;
    }
    let attributes = Attributes::new(Some(size));
    // SAFETY: the attributes are initialised, and the call copies them.
    check(unsafe { pthread_setattr_default_np(&raw const attributes.0) })
}

/// How far the main thread's stack may grow, unless it has no limit.
pub fn stack_limit() -> Option<u64> {
    getrlimit(Resource::Stack).current
}

/// Names the calling thread for debuggers and `ps`.
pub fn set_name(name: &CStr) {
    // A name is only an aid, so a refusal is no error.
    let _ = rustix::thread::set_name(name);
}

/// A number that tells the calling thread from all others that are running. It makes no system
/// call.
#[inline]
pub fn current_handle() -> u64 {
    let handle;
    // SAFETY: the instruction only reads the thread pointer, which every thread has. That is also what
    // `pthread_self` gives.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) handle, options(nostack, pure, readonly)) };
    handle
}

/// Lets the calling thread release its stack when it ends.
///
/// # Safety
/// The thread is not detached already, and nobody will join it.
pub unsafe fn detach_current() {
    // SAFETY: the handle is of a running thread, which the caller knows to be joinable and
    // unjoined.
    unsafe { libc::pthread_detach(current_handle()) };
}

/// The number of this process's threads, if the main thread has exited and left them running. It
/// does not allocate.
pub fn count_after_main_exited() -> Option<usize> {
    let mut stat = [0; 1024];
    let len = File::open("/proc/self/stat").and_then(|mut file| file.read(&mut stat)).ok()?;
    let after_name = stat[..len].rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    // The main thread is then a zombie, and is still counted.
    fields.next().filter(|&state| state == "Z")?;
    fields.nth(16)?.parse::<usize>().ok()?.checked_sub(1)
}

/// A set of the machine's hardware threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cores(CpuSet);

impl Cores {
    /// The cores that the calling thread may use. The set is empty if the system does not say.
    pub fn allowed() -> Self {
        Self(sched_getaffinity(None).unwrap_or_default())
    }

    /// Their number.
    pub fn count(&self) -> u32 {
        self.0.count()
    }

    /// The cores whose positions in this set, counted from 0, are wanted.
    #[must_use]
    pub fn select(&self, is_wanted: impl Fn(u32) -> bool) -> Self {
        let mut chosen = CpuSet::new();
        let members = (0..CpuSet::MAX_CPU).filter(|&core| self.0.is_set(core));
        (0..).zip(members).filter(|&(at, _)| is_wanted(at)).for_each(|(_, core)| chosen.set(core));
        Self(chosen)
    }

    /// Confines the thread with this [id](crate::process::thread_id) to these cores.
    pub fn confine(&self, thread: u32) -> io::Result<()> {
        let thread = Pid::from_raw(thread.cast_signed().max(0)).ok_or(io::ErrorKind::NotFound)?;
        Ok(sched_setaffinity(Some(thread), &self.0)?)
    }

    /// Lets the calling thread use these cores. If the system refuses, it keeps the ones it has.
    pub fn adopt(&self) {
        let _ = sched_setaffinity(None, &self.0);
    }
}

/// The core that runs the calling thread, if the system says. It makes no system call.
#[inline]
pub fn current_core() -> Option<u32> {
    // SAFETY: the call only reads a word that Linux keeps up to date for each thread.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// Sleeps if `word`, which processes may share, still has the value `seen`. It may return early.
pub fn sleep_on(word: &AtomicU32, seen: u32, limit: Option<Duration>) {
    let limit = limit.and_then(|limit| limit.try_into().ok());
    let _ = futex::wait(word, futex::Flags::empty(), seen, limit.as_ref());
}

/// Wakes all threads that [sleep on](sleep_on) `word`, in any process.
pub fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX.cast_unsigned());
}
