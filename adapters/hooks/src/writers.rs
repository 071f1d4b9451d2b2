//! Libraries' functions that refill an array, perhaps with the very bytes that it had.

use std::ffi::{c_char, c_int};

use crate::access::store;
use crate::next::next;
use crate::start;

type Bytes = *mut c_char;

/// Each is followed by the start and the length of what it has filled, which may use its `result`.
macro_rules! writers {
    ($result:ident; $(fn $name:ident($($parameter:ident: $type:ty),*) -> $returned:ty => $start:expr, $len:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $returned {
            start::reserve();
            // SAFETY: it is that function's type, and the conditions are the program's.
            unsafe {
                let $result = next!($name: unsafe extern "C-unwind" fn($($type),*) -> $returned)($($parameter),*);
                if let start @ 1.. = $start as u64 {
                    store(start, $len as u64, 0);
                }
                $result
            }
        }
    )*};
}

writers! {
    result;
    fn read(file: c_int, to: Bytes, len: usize) -> isize => to, result.max(0).cast_unsigned();
    fn pread(file: c_int, to: Bytes, len: usize, at: i64) -> isize => to, result.max(0).cast_unsigned();
    fn pread64(file: c_int, to: Bytes, len: usize, at: i64) -> isize => to, result.max(0).cast_unsigned();
    fn recv(socket: c_int, to: Bytes, len: usize, flags: c_int) -> isize => to, result.max(0).cast_unsigned();
    fn fread(to: Bytes, size: usize, count: usize, file: Bytes) -> usize => to, result * size;
    fn fgets(to: Bytes, room: c_int, file: Bytes) -> Bytes => result, libc::strlen(to) + 1;
    fn strcpy(to: Bytes, from: Bytes) -> Bytes => to, libc::strlen(to) + 1;
    fn strncpy(to: Bytes, from: Bytes, len: usize) -> Bytes => to, len;
    fn omp_calloc(count: usize, size: usize, allocator: usize) -> Bytes => result, count * size;
    fn omp_aligned_calloc(align: usize, count: usize, size: usize, allocator: usize) -> Bytes => result, count * size;
}
