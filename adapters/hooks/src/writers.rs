//! The C library's functions that refill an array, perhaps with the very bytes that it had.

use std::ffi::{c_int, c_void};

use crate::access::store;
use crate::next::next;
use crate::start;

/// Each is followed by its buffer, and by the number of bytes that a positive result stands for.
macro_rules! writers {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) => $buffer:ident * $size:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> isize {
            // SAFETY: it is that function's type, and the conditions are the program's.
            let count = unsafe { next!($name: unsafe extern "C-unwind" fn($($type),*) -> isize)($($parameter),*) };
            if count > 0 {
                start::reserve();
                store($buffer as u64, (count.cast_unsigned() * $size) as u64, 0);
            }
            count
        }
    )*};
}

writers! {
    fn read(file: c_int, to: *mut c_void, len: usize) => to * 1;
    fn pread(file: c_int, to: *mut c_void, len: usize, offset: i64) => to * 1;
    fn pread64(file: c_int, to: *mut c_void, len: usize, offset: i64) => to * 1;
    fn recv(socket: c_int, to: *mut c_void, len: usize, flags: c_int) => to * 1;
    fn fread(to: *mut c_void, size: usize, count: usize, file: *mut c_void) => to * size;
}
