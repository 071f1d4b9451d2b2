//! Functions of libraries that refill an array.
//!
//! The checker notices a store by code that is not instrumented only if it changes the bytes. These
//! functions may well store the very bytes that were there, so they are wrapped.

use std::ffi::{c_char, c_int};

use offsim_linux::interpose::{definition, redirect};

use crate::access::store_block;
use crate::libraries;
use crate::next::{Next, c_name};
use crate::shadow::bytes_at;

type Bytes = *mut c_char;

/// Each function is followed by the start and the length of what it has filled, which may use its
/// `result`. Before those come the bytes that it may hand to the system, if there are any.
macro_rules! writers {
    ($result:ident; $(
        fn $name:ident($($parameter:ident: $type:ty),*) -> $returned:ty $([$first:expr, $most:expr])? => $start:expr, $len:expr;
    )*) => {
        struct Originals {
            $($name: Next<unsafe extern "C-unwind" fn($($type),*) -> $returned>,)*
        }

        static ORIGINALS: Originals = Originals {$(
            // SAFETY: the list below gives each function the prototype that its library has.
            $name: unsafe { Next::new(c_name(concat!(stringify!($name), "\0"))) },
        )*};

        /// Looks up the functions that are wrapped, and gets in front of the C library's if that
        /// comes first in the load order.
        ///
        /// # Safety
        /// No other thread redirects a function meanwhile.
        pub(crate) unsafe fn wrap() {
            let module_of = |name| definition(name).map(|it| it.module);
            $(
                let original = &ORIGINALS.$name;
                if module_of(original.name) == module_of(c"__libc_malloc") {
                    original.find_first();
                    let wrapper = (wrappers::$name as *const ()).addr() as u64;
                    // SAFETY: the wrapper does what the original does, this library is never
                    // unloaded, and the caller rules out another thread.
                    // If it fails, this function's stores are still seen where they change bytes.
                    let _ = unsafe { redirect(original.name, wrapper) };
                }
                original.find();
            )*
        }

        /// These are not exported, so their addresses cannot resolve to another module's functions.
        mod wrappers {
            use super::*;

            $(pub(super) unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $returned {
                $(libraries::expose(&bytes_at($first as u64, $most as u64));)?
                // SAFETY: the original gets the arguments that the program meant for it. Where the
                // length is that of a string, the original has just stored its terminator.
                unsafe {
                    let $result = ORIGINALS.$name.get()($($parameter),*);
                    if let start @ 1.. = $start as u64 {
                        store_block(start, $len as u64, 0);
                    }
                    $result
                }
            })*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $returned {
                // SAFETY: the wrapper has the prototype of the function that the program called.
                unsafe { wrappers::$name($($parameter),*) }
            }
        )*
    };
}

/// The number of bytes that a system call has stored, given its result.
fn stored(result: isize) -> usize {
    result.try_into().unwrap_or(0)
}

writers! {
    result;
    fn read(file: c_int, to: Bytes, len: usize) -> isize [to, len] => to, stored(result);
    fn pread(file: c_int, to: Bytes, len: usize, at: i64) -> isize [to, len] => to, stored(result);
    fn pread64(file: c_int, to: Bytes, len: usize, at: i64) -> isize [to, len] => to, stored(result);
    fn recv(socket: c_int, to: Bytes, len: usize, flags: c_int) -> isize [to, len] => to, stored(result);
    fn fread(to: Bytes, size: usize, count: usize, file: Bytes) -> usize [to, size.saturating_mul(count)]
        => to, result * size;
    fn fgets(to: Bytes, capacity: c_int, file: Bytes) -> Bytes => result, libc::strlen(to) + 1;
    fn strcpy(to: Bytes, from: Bytes) -> Bytes => to, libc::strlen(to) + 1;
    fn strncpy(to: Bytes, from: Bytes, len: usize) -> Bytes => to, len;
    fn omp_calloc(count: usize, size: usize, allocator: usize) -> Bytes => result, count * size;
    fn omp_aligned_calloc(align: usize, count: usize, size: usize, allocator: usize) -> Bytes
        => result, count * size;
}
