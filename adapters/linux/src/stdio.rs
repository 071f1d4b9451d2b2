//! C's standard streams, which must be flushed to keep two processes' output in order.

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Writes out what C's standard streams hold. With nothing pending, it takes no lock and makes no
/// system call.
#[inline]
pub fn flush_pending() {
    // SAFETY: glibc keeps both streams valid, even after they are closed, and `fflush` locks its
    // stream.
    unsafe {
        for stream in [stdout, stderr] {
            if __fpending(stream) != 0 {
                libc::fflush(stream);
            }
        }
    }
}

/// Makes each finished line go out at once, so that a crash loses none that a kernel has printed.
pub fn buffer_by_line() {
    // SAFETY: glibc keeps `stdout` valid, and with a null pointer it manages the buffer itself.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}
