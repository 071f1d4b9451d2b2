//! Copying more memory than the caches hold.

use std::arch::asm;
use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
use std::ptr::copy_nonoverlapping;

/// Copies with stores that go past the caches, and so need not read the target first. Without AVX
/// it is a plain copy.
///
/// # Safety
/// `source` is readable and `target` is writable for `len` bytes, and the two do not overlap.
pub unsafe fn copy_past_caches(source: *const u8, target: *mut u8, len: usize) {
    // SAFETY: both functions need just the ranges that the caller has promised, and the first is
    // called only on a processor that has AVX.
    unsafe {
        if is_x86_feature_detected!("avx") {
            stream(source, target, len);
        } else {
            copy_nonoverlapping(source, target, len);
        }
    }
}

/// # Safety
/// The processor has AVX. `source` is readable and `target` is writable for `len` bytes, and the
/// two do not overlap.
#[target_feature(enable = "avx")]
unsafe fn stream(source: *const u8, target: *mut u8, len: usize) {
    const VECTOR: usize = size_of::<__m256i>();
    const LINE: usize = 2 * VECTOR;
    let head = (target.addr().wrapping_neg() % LINE).min(len);
    let tail = len - (len - head) % LINE;
    // SAFETY: the three parts lie in the caller's ranges, and the middle one is whole aligned lines
    // of the target. The fence orders its stores before whatever this thread does next.
    unsafe {
        copy_nonoverlapping(source, target, head);
        for at in (head..tail).step_by(VECTOR) {
            _mm256_stream_si256(target.add(at).cast(), _mm256_loadu_si256(source.add(at).cast()));
        }
        copy_nonoverlapping(source.add(tail), target.add(tail), len - tail);
        _mm_sfence();
    }
}

/// Makes the page of `byte` resident and writable, and leaves its value. A load and then a store
/// would fault twice on a fresh page.
///
/// # Safety
/// `byte` is writable, and no other thread is writing it.
#[inline]
pub unsafe fn touch_for_writing(byte: *mut u8) {
    // SAFETY: the instruction writes back the value that it read, to a byte that is the caller's.
    unsafe { asm!("or byte ptr [{}], 0", in(reg) byte, options(nostack)) };
}
