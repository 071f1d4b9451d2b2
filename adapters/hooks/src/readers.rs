//! Functions of the C library that read an array of the program's.
//!
//! The checker calls the same functions on the same arrays, so only the program's own calls are wrapped.

use std::ffi::{CStr, c_char, c_int};

use offsim_linux::instrumented::runs_instrumented_code;
use offsim_linux::interpose::defines;
use offsim_linux::modules::Module;
use offsim_linux::stack::Call;
use offsim_linux::{wrap, wrappers};

use crate::shadow::{self, bytes_at};
use crate::{libraries, protection};

/// A module that defines one of these is one of our runtimes, or has these hooks.
const OURS: [&CStr; 3] = [c"offsim_check_connect", c"offsim_check_connect_gomp", c"__asan_init"];

type Text = *const c_char;

fn read(start: u64, len: u64) {
    libraries::read(&bytes_at(start, len), &Call::default());
}

fn send(start: u64, len: u64) {
    libraries::send(&[bytes_at(start, len)], &Call::default());
}

/// Reads a string with its terminator, but no more than `most` bytes.
///
/// # Safety
/// `text` is a string, or has that many bytes.
unsafe fn read_text(text: Text, most: usize) {
    // SAFETY: the condition is the same.
    let len = unsafe { libc::strnlen(text, most) };
    read(text as u64, most.min(len + 1) as u64);
}

/// Reads two blocks as far as their first difference, or the end of their strings with `are_texts`.
///
/// # Safety
/// Both blocks are that long, unless a difference or such an end comes first.
unsafe fn compare(blocks: [Text; 2], most: usize, are_texts: bool) {
    let ends = |&at: &usize| {
        // SAFETY: neither block has ended before this byte.
        let [one, other] = blocks.map(|it| unsafe { *it.add(at) });
        one != other || (are_texts && one == 0)
    };
    let len = (0..most).find(ends).map_or(most, |last| last + 1);
    for block in blocks {
        read(block as u64, len as u64);
    }
}

/// Wraps the calls of each module that runs instrumented code. If pages are protected, it also wraps all other
/// libraries' output, which would fail on those.
///
/// # Safety
/// No other thread redirects a function meanwhile.
pub(crate) unsafe fn wrap() {
    let output = wrappers! { |call, original|
        // The arguments that some of these lack are in registers, so passing them on does no harm.
        [write pwrite pwrite64 send sendto] (file: c_int, from: u64, len: u64, a: u64, b: u64, c: u64) -> isize {
            send(from, len);
            call()
        }
        [writev pwritev pwritev64] (file: c_int, list: *const libc::iovec, count: c_int, at: u64) -> isize {
            for position in 0..count as isize {
                // SAFETY: the program passes that many entries.
                let part = unsafe { *list.offset(position) };
                read(part.iov_base as u64, part.iov_len as u64);
            }
            call()
        }
        [fwrite fwrite_unlocked] (from: u64, size: u64, count: u64, file: u64) -> usize {
            send(from, size.saturating_mul(count));
            call()
        }
    };
    let others = wrappers! { |call, original|
        // The function that compares is the program's, but it sees elements that have moved.
        [qsort qsort_r] (both: u64, count: u64, size: u64, compare: u64, context: u64) -> () {
            let (site, bytes) = (Call::default(), bytes_at(both, size.saturating_mul(count)));
            libraries::read(&bytes, &site);
            libraries::write(&bytes, &site);
            call();
        }
        [memcmp bcmp] (one: Text, other: Text, len: usize) -> c_int {
            // SAFETY: the program passes two blocks of that length.
            unsafe { compare([one, other], len, false) };
            call()
        }
        [strncmp] (one: Text, other: Text, most: usize) -> c_int {
            // SAFETY: the program passes two strings, or blocks of that length.
            unsafe { compare([one, other], most, true) };
            call()
        }
        [strcmp] (one: Text, other: Text) -> c_int {
            // SAFETY: the program passes two strings.
            unsafe { compare([one, other], usize::MAX, true) };
            call()
        }
        [strlen strdup strrchr puts fputs] (text: Text, second: u64) -> u64 {
            // SAFETY: the program passes a string.
            unsafe { read_text(text, usize::MAX) };
            call()
        }
        [strnlen strndup] (text: Text, most: usize) -> u64 {
            // SAFETY: the program passes a string, or a block of that length.
            unsafe { read_text(text, most) };
            call()
        }
    };
    let is_ours = |it: Module<'_>| OURS.iter().any(|name| defines(it, name));
    let protects = shadow::memory().mailbox().protects();
    // SAFETY: each wrapper takes the words that its function does, and passes the call on. This library is never
    // unloaded, and the caller rules out other threads. If it fails, the calls stay as they were.
    unsafe {
        _ = wrap::install_in(&output, |it| {
            runs_instrumented_code(it) || (protects && !is_ours(it))
        });
        _ = wrap::install_in(&protection::wrappers(), |it| protects && !is_ours(it));
        _ = wrap::install_in(&others, runs_instrumented_code);
    }
}
