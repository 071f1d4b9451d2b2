//! Helpers for the C interface, which both drop-in libraries use.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Display;
use std::io::Write;

use offsim_runtime_sink::stdio;

/// The name by which the host asks for the sink library.
pub const SINK_NAME: &str = "liboffloadmic";

/// Prints a message after all that the program has printed, as a compiler would.
pub fn say(severity: &str, message: impl Display) {
    stdio::flush_pending();
    // One write, so that other threads' output does not cut into it.
    let _ = std::io::stderr().write_all(format!("offsim: {severity}: {message}\n").as_bytes());
}

/// The bytes of a C string, unless the pointer is null.
///
/// # Safety
/// `text` must be null, or a C string that lives for `'a`.
#[inline]
pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the pointer is not null, so our caller has promised a C string that lives for `'a`.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// A C array as a slice. Returns `None` if `count` is negative, or if it is positive and `first` is
/// null.
///
/// # Safety
/// `first` must be null, or point at `count` elements that live for `'a`.
#[inline]
pub unsafe fn array<'a, T>(first: *const T, count: i32) -> Option<&'a [T]> {
    match usize::try_from(count).ok()? {
        0 => Some(&[]),
        // SAFETY: the pointer is not null, so our caller has promised `count` elements for `'a`.
        count => (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

/// Allocates memory that `free` can release. On failure it returns null and prints a warning,
/// because compilers do not check the result.
pub fn aligned_malloc(size: usize, align: usize) -> *mut c_void {
    let mut block = std::ptr::null_mut();
    // SAFETY: `block` is a valid place for the result, and a bad alignment only makes the call
    // fail.
    if unsafe { libc::posix_memalign(&raw mut block, align.max(size_of::<usize>()), size) } != 0 {
        say("warning", format_args!("cannot allocate {size} bytes with an alignment of {align}"));
    }
    block
}
