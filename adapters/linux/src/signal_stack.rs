//! A second stack for each thread, on which a handler can run after the first has overflowed.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::{LazyLock, OnceLock};

use crate::interpose;

/// It holds the unwinder, and a second signal frame in case the unwinder crashes.
type Memory = MaybeUninit<[u8; 120 << 10]>;

/// A thread may end by `pthread_exit` or by being cancelled, both of which unwind.
type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    Routine,
    *mut c_void,
) -> c_int;

const NO_STACK: libc::stack_t =
    libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// The key whose destructor frees a thread's signal stack. A thread-local's destructor would do the
/// same, but registering one takes the loader's lock.
static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the call only stores the key, whose values will be the boxes that `release` takes.
    (unsafe { libc::pthread_key_create(&raw mut key, Some(release)) } == 0).then_some(key)
});
static ORIGINAL_CREATE: OnceLock<Create> = OnceLock::new();

/// Gives the calling thread a signal stack until it ends, unless it has one from here already. The
/// module that this crate is linked into must stay loaded for as long.
pub fn install() {
    // SAFETY: the key is valid, and is never deleted.
    let Some(key) = KEY.filter(|&key| unsafe { libc::pthread_getspecific(key) }.is_null()) else {
        return;
    };
    let memory: *mut Memory = Box::into_raw(Box::new_uninit());
    let stack = libc::stack_t { ss_sp: memory.cast(), ss_flags: 0, ss_size: size_of::<Memory>() };
    // SAFETY: nothing else uses the memory, and only `release` frees it, as the thread ends.
    unsafe {
        libc::sigaltstack(&raw const stack, null_mut());
        libc::pthread_setspecific(key, memory.cast());
    }
}

/// # Safety
/// `memory` is the box that `install` leaked on this thread.
unsafe extern "C" fn release(memory: *mut c_void) {
    // SAFETY: the first call fails if a handler is running on the memory. Otherwise Linux has let
    // go of it, so the box is ours again.
    unsafe {
        if libc::sigaltstack(&NO_STACK, null_mut()) == 0 {
            drop(Box::from_raw(memory.cast::<Memory>()));
        }
    }
}

/// Gives a signal stack to every thread that any library starts from now on, such as the workers of
/// an OpenMP team. A new thread does not inherit one, so this puts a wrapper in front of
/// `pthread_create`.
///
/// # Safety
/// No other thread is running, and the module that this crate is linked into is never unloaded.
pub unsafe fn install_in_new_threads() -> io::Result<()> {
    const NAME: &std::ffi::CStr = c"pthread_create";
    let original = interpose::definition(NAME).ok_or(io::ErrorKind::NotFound)?.address as usize;
    // SAFETY: a function of this name has this type. Only the first call stores one, so it is never
    // the wrapper itself.
    ORIGINAL_CREATE.get_or_init(|| unsafe { std::mem::transmute::<usize, Create>(original) });
    // SAFETY: `create` has the type and the meaning of the original. By this function's conditions
    // it is never unloaded, and no other thread is redirecting.
    unsafe { interpose::redirect(NAME, create as Create as usize as u64) }
}

/// # Safety
/// The arguments are valid for `pthread_create`.
unsafe extern "C" fn create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let job = Box::into_raw(Box::new((routine, argument)));
    // SAFETY: `thread` and `attributes` are the caller's valid ones, and `start` takes `job` as the
    // box that it is. If no thread starts, the box is still ours.
    unsafe {
        let errno = ORIGINAL_CREATE.wait()(thread, attributes, start, job.cast());
        if errno != 0 {
            drop(Box::from_raw(job));
        }
        errno
    }
}

/// # Safety
/// `job` is a box that `create` has leaked for this thread.
unsafe extern "C-unwind" fn start(job: *mut c_void) -> *mut c_void {
    // SAFETY: only this thread got the box, which has this type.
    let (routine, argument) = *unsafe { Box::from_raw(job.cast::<(Routine, *mut c_void)>()) };
    install();
    // SAFETY: the program gave `pthread_create` this pair to be called on the new thread. This
    // frame holds nothing that an unwinding exit would have to drop.
    unsafe { routine(argument) }
}
