//! The simulator's own threads in the host, which the program must not notice.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use crate::system::FATAL_SIGNALS;

/// The number of running helpers that would not end by themselves.
static HELPERS: AtomicUsize = AtomicUsize::new(0);

type Body = Box<dyn FnOnce() + Send>;

/// A thread that takes none of the program's signals.
///
/// It is no `std::thread`, since those take the dynamic loader's lock as they start. A library
/// that offloads from its constructor holds that lock while it waits for the device.
#[derive(Debug)]
pub(super) struct Helper {
    /// It disconnects when the thread's work is over.
    ended: Receiver<()>,
}

impl Helper {
    pub(super) fn spawn(
        name: &'static CStr,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        Self::spawn_with(name, None, counted(work))
    }

    /// A helper that soon ends by itself. If those were counted, one that came or went during
    /// [`exit_if_only_helpers_remain`] could stand in for a thread of the program.
    pub(super) fn spawn_briefly(
        name: &'static CStr,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        Self::spawn_with(name, None, work)
    }

    /// A helper that runs the program's code, so its faults go to the program's handlers.
    pub(super) fn spawn_for_kernels(
        name: &'static CStr,
        stack_size: usize,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let work = counted(work);
        Self::spawn_with(name, Some(stack_size), || {
            let mut faults = MaybeUninit::uninit();
            // SAFETY: the set is initialised before it is read.
            unsafe {
                libc::sigemptyset(faults.as_mut_ptr());
                for signal in FATAL_SIGNALS {
                    libc::sigaddset(faults.as_mut_ptr(), signal);
                }
                libc::pthread_sigmask(libc::SIG_UNBLOCK, faults.as_ptr(), null_mut());
            }
            work();
        })
    }

    fn spawn_with(
        name: &'static CStr,
        stack_size: Option<usize>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        extern "C" fn start(body: *mut c_void) -> *mut c_void {
            // SAFETY: `spawn` gave this box to this thread alone.
            let body = unsafe { Box::from_raw(body.cast::<Body>()) };
            body();
            null_mut()
        }
        let (running, ended) = channel();
        let body = Box::into_raw(Box::<Body>::new(Box::new(move || {
            let _ = rustix::thread::set_name(name);
            work();
            drop(running);
        })));
        let (mut all, mut earlier, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the attributes and each signal set are filled before they are read, and the box
        // goes either to the thread or back to us. A new thread inherits its creator's signal mask.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            if let Some(size) = stack_size {
                libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
            }
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), earlier.as_mut_ptr());
            let errno =
                libc::pthread_create(&raw mut thread, attributes.as_ptr(), start, body.cast());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, earlier.as_ptr(), null_mut());
            if errno != 0 {
                drop(Box::from_raw(body));
                return Err(io::Error::from_raw_os_error(errno));
            }
            libc::pthread_detach(thread);
        }
        Ok(Self { ended })
    }

    pub(super) fn join(&self) {
        let _ = self.ended.recv();
    }

    pub(super) fn ends_within(&self, limit: Duration) -> bool {
        self.ended.recv_timeout(limit) == Err(RecvTimeoutError::Disconnected)
    }
}

fn counted(work: impl FnOnce()) -> impl FnOnce() {
    || {
        HELPERS.fetch_add(1, SeqCst);
        work();
        HELPERS.fetch_sub(1, SeqCst);
    }
}

/// A program whose `main` calls `pthread_exit` ends with its last thread. Helpers would keep it
/// alive for ever, so this exits once only they are left.
pub(super) fn exit_if_only_helpers_remain() {
    static EXIT: Once = Once::new();
    // It runs beside warm offloads, which promise to leave the heap alone.
    let mut stat = [0; 1024];
    let len = File::open("/proc/self/stat").and_then(|mut file| file.read(&mut stat)).unwrap_or(0);
    let after_name = stat[..len].rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let mut fields = str::from_utf8(after_name).unwrap_or_default().split_whitespace();
    let (state, threads) = (fields.next(), fields.nth(16).and_then(|count| count.parse().ok()));
    // The main thread is still counted, as a zombie.
    if state == Some("Z") && threads == Some(1 + HELPERS.load(SeqCst)) {
        // On a new thread, since exiting stops the devices, which waits for their helpers.
        EXIT.call_once(|| _ = Helper::spawn(c"offsim-exit", || std::process::exit(0)));
    }
}
