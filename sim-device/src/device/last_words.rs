//! Telling the host which call ended the device, and how.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use offsim_ports::Access;

use crate::shared::LastWords;
use crate::system::{FATAL_SIGNALS, PageFault, handle_signal};

const SIGNAL_STACK_SIZE: usize = 64 << 10;

static LAST_WORDS: OnceLock<&LastWords> = OnceLock::new();

thread_local! {
    /// As [`LastWords::channel`], while this thread runs a call.
    static RUNNING: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn install(last_words: &'static LastWords) {
    LAST_WORDS.get_or_init(|| last_words);
    claim_signals();
    // SAFETY: the handler lives as long as the process.
    unsafe { libc::atexit(on_exit) };
}

/// Call this again after loading a library, which may have put in handlers of its own, as MPI's do.
/// A unified device leaves the program's alone.
pub(super) fn claim_signals() {
    for signal in FATAL_SIGNALS.into_iter().filter(|_| LAST_WORDS.get().is_some()) {
        handle_signal(signal, on_fatal_signal, libc::SA_ONSTACK);
    }
}

/// Marks the calls of one channel's thread, so that a death among them is blamed on the right one.
pub(super) struct Witness(u32);

impl Witness {
    pub(super) fn on_this_thread(channel: u16) -> Self {
        // With a stack of its own, the handler can run after a kernel has overflowed the thread's.
        let stack = Vec::<u8>::with_capacity(SIGNAL_STACK_SIZE).leak().as_mut_ptr();
        let stack = libc::stack_t { ss_sp: stack.cast(), ss_flags: 0, ss_size: SIGNAL_STACK_SIZE };
        // SAFETY: the memory is never freed or otherwise used.
        unsafe { libc::sigaltstack(&raw const stack, std::ptr::null_mut()) };
        Self(u32::from(channel) + 1)
    }

    #[inline]
    pub(super) fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        RUNNING.set(self.0);
        let result = call();
        RUNNING.set(0);
        result
    }
}

/// The record, for the first thread that asks.
fn take_record() -> Option<&'static LastWords> {
    let words = *LAST_WORDS.get().filter(|words| words.taken.swap(1, Relaxed) == 0)?;
    words.channel.store(RUNNING.get(), Relaxed);
    Some(words)
}

extern "C" fn on_exit() {
    take_record();
}

extern "C" fn on_fatal_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's own arguments.
    let fault = unsafe { PageFault::behind(info, context) };
    if fault.is_some_and(super::trap::survives) {
        return;
    }
    if let Some(words) = take_record() {
        words.signal.store(signal, Relaxed);
        if let Some(PageFault { address, access, .. }) = fault {
            let access = if access == Access::Read { LastWords::READ } else { LastWords::WRITE };
            words.access.store(access, Relaxed);
            words.address.store(address, Relaxed);
        }
    } else {
        // The threads of a team often fault together. Let the first finish its record.
        // SAFETY: it has no conditions, and is safe in a signal handler.
        unsafe { libc::sleep(1) };
    }
    // SAFETY: as above. Exiting, unlike dying of the signal, leaves no core file behind.
    unsafe { libc::_exit(128 + signal) }
}
