//! What both drop-in libraries need of the C library.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Display;
use std::io::Write;
use std::ptr::NonNull;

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
/// `text` is null, or is a C string that lives for `'a`.
#[inline]
pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the conditions are the caller's.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// A C array, unless its length is negative, or it has elements and is null.
///
/// # Safety
/// `first` is null, or points at `count` elements that live for `'a`.
#[inline]
pub unsafe fn array<'a, T>(first: *const T, count: i32) -> Option<&'a [T]> {
    match usize::try_from(count).ok()? {
        0 => Some(&[]),
        // SAFETY: the conditions are the caller's.
        count => (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

/// The first definition of `name` among the files that `scope` stands for, as in `dlsym`.
///
/// # Safety
/// `F` is a function pointer of that function's type, and `scope` is fit for `dlsym`.
pub unsafe fn function<F: Copy>(scope: *mut c_void, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
    // SAFETY: the conditions are the caller's.
    unsafe {
        NonNull::new(libc::dlsym(scope, name.as_ptr())).map(|at| std::mem::transmute_copy(&at))
    }
}

/// Memory that `free` takes, or null. Compilers do not check for that, so it is said.
pub fn aligned_malloc(size: usize, align: usize) -> *mut c_void {
    let mut block = std::ptr::null_mut();
    // SAFETY: it only stores the block's address.
    if unsafe { libc::posix_memalign(&raw mut block, align.max(size_of::<usize>()), size) } != 0 {
        say("warning", format_args!("cannot allocate {size} bytes with an alignment of {align}"));
    }
    block
}
