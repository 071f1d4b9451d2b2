//! Stopping the emulator's processes when the host exits.
//!
//! `exit` destroys the emulator's globals under its threads, and leaves its buffers in
//! `/dev/shm`. So each process is stopped just before its copy of the emulator would go.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Weak};

use super::process::Link;

unsafe extern "C" {
    static __dso_handle: c_void;
    fn __cxa_atexit(
        handler: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

/// Handlers run in reverse order, so call this after the emulator has registered its own.
pub(super) fn stop_at_exit(link: &Arc<Link>) {
    unsafe extern "C" fn stop(link: *mut c_void) {
        // SAFETY: it is the pointer from below, and each handler runs once.
        if let Some(link) = unsafe { Weak::from_raw(link.cast::<Link>()) }.upgrade() {
            link.stop();
        }
    }
    let link = Arc::downgrade(link).into_raw().cast_mut().cast();
    // SAFETY: the handler takes this pointer, and runs before the file that holds it is unloaded.
    unsafe { __cxa_atexit(stop, link, &raw const __dso_handle) };
}
