//! Copies that are too large for the caches. Several threads share one, and store past the caches.

use std::arch::asm;
use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
use std::ptr::{self, copy_nonoverlapping};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use offsim_domain::plan::Way;
use offsim_domain::section::Shape;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::helper::Helper;
use crate::system::PAGE;

/// Below this, one thread's `memcpy` is as fast, and leaves the bytes in the cache for the kernel.
const LEAST: u64 = 16 << 20;
/// The bytes that a thread takes at a time. One that loses its core holds up no more than that.
const PIECE: usize = 1 << 20;
/// More would only queue for the memory.
const MAX_THREADS: u32 = 8;

/// Whether a copy between these shapes is one for [`copy`].
#[inline]
pub(super) fn suits(host: &Shape, device: &Shape) -> bool {
    host.run().get() >= LEAST && host.is_contiguous() && device.is_contiguous()
}

/// Copies `len` bytes between the `host`'s memory and the host's view of the `device`'s. The
/// helpers take the `cores`, since the program may have bound the calling thread to one of them.
///
/// # Safety
/// Both ranges are readable, and the destination is writable.
pub(super) unsafe fn copy(way: Way, host: *mut u8, device: *mut u8, len: usize, cores: &CpuSet) {
    let (source, target) = if way == Way::ToDevice { (host, device) } else { (device, host) };
    // SAFETY: the conditions are the caller's.
    unsafe {
        // On a unified device, the host may name the device's own bytes.
        if host.addr().abs_diff(device.addr()) < len {
            return ptr::copy(source, target, len);
        }
        // A map may run into memory that is not there. Only this thread can say which map that is.
        for at in (0..len).step_by(PAGE as usize).chain([len - 1]) {
            if way == Way::ToDevice {
                host.add(at).read_volatile();
            } else {
                // A load and then a store would fault twice on a fresh page.
                asm!("or byte ptr [{}], 0", in(reg) host.add(at), options(nostack));
            }
        }
    }
    let job = Arc::new(Job { source, target, len, next: AtomicUsize::new(0) });
    let (report, reports) = mpsc::channel();
    for _ in 1..cores.count().min(MAX_THREADS) {
        let (job, report, cores) = (Arc::clone(&job), report.clone(), *cores);
        // If it cannot start, the others do its share.
        let _ = Helper::spawn_briefly(c"offsim-bulk", move || {
            let _ = sched_setaffinity(None, &cores);
            let _ = report.send(job.work());
        });
    }
    // A helper that comes too late for any piece is not waited for.
    let mut copied = job.work();
    while copied < len {
        copied += reports.recv().expect("we hold a sender");
    }
}

struct Job {
    source: *const u8,
    target: *mut u8,
    len: usize,
    /// The position of the first piece that no thread has taken.
    next: AtomicUsize,
}

// SAFETY: each piece is one thread's, and `copy` returns only once all of them are copied.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    /// Copies pieces until none is left, and returns the number of their bytes.
    fn work(&self) -> usize {
        let starts = std::iter::repeat_with(|| self.next.fetch_add(PIECE, Relaxed));
        let copy_piece = |start: usize| {
            let len = PIECE.min(self.len - start);
            // SAFETY: `copy`'s caller vouches for both ranges, which it has found to be apart.
            unsafe {
                let (source, target) = (self.source.add(start), self.target.add(start));
                if is_x86_feature_detected!("avx") {
                    stream(source, target, len);
                } else {
                    copy_nonoverlapping(source, target, len);
                }
            }
            len
        };
        starts.take_while(|&start| start < self.len).map(copy_piece).sum()
    }
}

/// Copies with stores that go past the caches, and so need not read the target first.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[target_feature(enable = "avx")]
unsafe fn stream(source: *const u8, target: *mut u8, len: usize) {
    const VECTOR: usize = size_of::<__m256i>();
    const LINE: usize = 2 * VECTOR;
    let head = (target.addr().wrapping_neg() % LINE).min(len);
    let tail = len - (len - head) % LINE;
    // SAFETY: the three parts lie in the caller's ranges, and the middle one is whole lines of
    // the target. The fence orders its stores before whatever this thread does next.
    unsafe {
        copy_nonoverlapping(source, target, head);
        for at in (head..tail).step_by(VECTOR) {
            _mm256_stream_si256(target.add(at).cast(), _mm256_loadu_si256(source.add(at).cast()));
        }
        copy_nonoverlapping(source.add(tail), target.add(tail), len - tail);
        _mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: ProptestConfig::default().cases / 4,
            ..<_>::default()
        })]

        #[test]
        fn it_leaves_the_same_bytes_as_a_plain_copy(
            len in prop_oneof![1..300usize, 1..3 * PIECE],
            from in 0..200usize,
            gap in prop_oneof![1 => 0..200usize, 4 => 3 * PIECE..3 * PIECE + 200],
            goes_up: bool,
            is_to_device: bool,
        ) {
            let pattern: Vec<u8> = (0..=250).collect();
            let mut bytes = pattern.repeat((from + gap + len) / pattern.len() + 2);
            let (from, to) = if goes_up { (from, from + gap) } else { (from + gap, from) };
            let mut expected = bytes.clone();
            expected.copy_within(from..from + len, to);
            let [from, to] = [from, to].map(|at| bytes.as_mut_ptr().wrapping_add(at));
            let cores = rustix::thread::sched_getaffinity(None).unwrap();
            // SAFETY: both ranges lie in `bytes`.
            unsafe {
                if is_to_device {
                    copy(Way::ToDevice, from, to, len, &cores);
                } else {
                    copy(Way::ToHost, to, from, len, &cores);
                }
            }
            prop_assert!(bytes == expected);
        }
    }
}
