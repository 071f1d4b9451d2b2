//! Copies that are too large for the caches. Several threads share one, and store past the caches.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offsim_domain::plan::Way;
use offsim_domain::section::Shape;
use offsim_linux::copy::{copy_past_caches, touch_for_writing};
use offsim_linux::mapping::PAGE;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_linux::thread::{Cores, spawn_quiet};

/// Below this size, one thread's `memcpy` is as fast, and leaves the bytes in the cache for the
/// kernel.
const LEAST: u64 = 16 << 20;
/// The bytes that a thread takes at a time. A thread that loses its core holds up no more.
const PIECE: usize = 1 << 20;
/// More threads than this would only compete for the memory bus.
const MAX_THREADS: u32 = 8;

/// Whether a copy between these shapes is one for [`copy`].
#[inline]
pub(super) fn suits(host: &Shape, device: &Shape) -> bool {
    host.run().get() >= LEAST && host.is_contiguous() && device.is_contiguous()
}

/// Copies `len` bytes between the `host`'s memory and the host's view of the `device`'s. The extra
/// threads use `cores`, since the program may have bound the calling thread to just one of them.
///
/// # Safety
/// Both ranges are readable. The destination is writable, and is not otherwise in use.
pub(super) unsafe fn copy(way: Way, host: *mut u8, device: *mut u8, len: usize, cores: &Cores) {
    let (source, target) = if way == Way::ToDevice { (host, device) } else { (device, host) };
    // On a unified device, the host may name the device's own bytes.
    if host.addr().abs_diff(device.addr()) < len {
        // SAFETY: the source is readable and the target writable, and this copy allows an overlap.
        return unsafe { std::ptr::copy(source, target, len) };
    }
    // A map clause may run into memory that is not there. Only this thread can tell the user which
    // clause that is, so it touches each page first.
    for at in (0..len).step_by(PAGE as usize).chain([len - 1]) {
        // SAFETY: the byte lies in the host's range, which is writable if it is the destination.
        unsafe {
            match way {
                Way::ToDevice => _ = host.add(at).cast::<MaybeUninit<u8>>().read_volatile(),
                Way::ToHost => touch_for_writing(host.add(at)),
            }
        }
    }
    let (next, copied, is_done) = Default::default();
    let job = Arc::new(Job { source, target, len, next, copied, is_done });
    for _ in 1..cores.count().min(MAX_THREADS) {
        let (job, cores) = (Arc::clone(&job), *cores);
        // If a thread cannot start, the others do its share. These threads are no `Helper`s: one
        // that came or went while those are counted could be taken for a thread of the program.
        let _ = spawn_quiet(c"offsim-bulk", None, move || {
            cores.adopt();
            job.work();
        });
    }
    job.work();
    // A thread that comes too late for any piece is not waited for.
    drop(job.is_done.wait_while(job.copied.lock(), |copied| *copied < len));
}

struct Job {
    source: *const u8,
    target: *mut u8,
    len: usize,
    /// The offset of the first piece that no thread has taken.
    next: AtomicUsize,
    /// The number of bytes that threads have finished.
    copied: Mutex<usize>,
    is_done: Condvar,
}

// SAFETY: the pointers are followed only for a piece that is not yet copied, and `copy` keeps both
// ranges valid until all pieces are.
unsafe impl Send for Job {}
// SAFETY: `next` gives each piece to one thread, so no two threads write the same bytes.
unsafe impl Sync for Job {}

impl Job {
    /// Copies pieces until none is left.
    fn work(&self) {
        let starts = std::iter::repeat_with(|| self.next.fetch_add(PIECE, Relaxed));
        let copy_piece = |start: usize| {
            let len = PIECE.min(self.len - start);
            // SAFETY: the piece lies in both ranges, which `copy` has found not to overlap and
            // which stay valid until this thread has counted the piece.
            unsafe { copy_past_caches(self.source.add(start), self.target.add(start), len) };
            len
        };
        let bytes: usize = starts.take_while(|&start| start < self.len).map(copy_piece).sum();
        *self.copied.lock() += bytes;
        self.is_done.notify_all();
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
            let cores = Cores::allowed();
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
