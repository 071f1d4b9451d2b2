//! The functions of LLVM's runtime for GPUs that flang's kernels call on any device.
//!
//! flang starts no teams on a CPU, so a kernel is one team, whose parallel regions get libomp's
//! threads. Each function leaves out the last parameters of its C signature where it needs none.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;

use offsim_domain::{Address, DeviceAddr};
use offsim_runtime_sink::call_with_words;
use smallvec::SmallVec;

use crate::abi::{Ident, c_array};
use crate::libomp::Parallel;

fn libomp() -> &'static Parallel {
    Parallel::get().expect("a kernel with a parallel region or a loop is linked to libomp")
}

/// Tells the calling thread to run the kernel's body, as a GPU tells only one of its threads.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_target_init() -> c_int {
    -1
}

/// There are no waiting threads to send home.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_target_deinit() {}

/// Runs a parallel region. `threads` is -1 where the region has no `num_threads` clause.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_parallel_60(
    _: *const Ident,
    _thread: i32,
    condition: i32,
    threads: i32,
    _binding: i32,
    body: u64,
    _wrapper: *const c_void,
    arguments: *const [u8; 8],
    count: usize,
) {
    // SAFETY: the compiler passes a list of `count` words.
    let arguments = unsafe { c_array(arguments, count) };
    let threads = if condition == 0 { Some(1) } else { Some(threads).filter(|&it| it > 0) };
    libomp().run(threads, &|thread, in_team| {
        let numbers =
            [thread, in_team].map(|it| ptr::from_ref(it).expose_provenance().to_ne_bytes());
        let words: SmallVec<[_; 4]> = numbers.iter().chain(arguments).copied().collect();
        // SAFETY: the compiler's outlined body takes the addresses of the thread's two numbers, and
        // then the listed words.
        unsafe { call_with_words(DeviceAddr::new(body), &words) };
    });
}

/// The iterations, of `count` in all, that belong to thread number `thread` of `threads`.
fn share(count: u64, thread: u64, threads: u64) -> Range<u64> {
    let (each, extra) = (count / threads, count % threads);
    let start_of = |thread: u64| thread * each + thread.min(extra);
    start_of(thread)..start_of(thread + 1)
}

/// Defines the three kinds of loop for one type of counter. A body is given the number of an
/// iteration, from zero. flang passes no schedule, and zero for the size of every chunk.
macro_rules! loops {
    ($counter:ty: $distribute:ident, $distribute_for:ident, $for:ident) => {
        /// `distribute`, all of whose iterations belong to the one team.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $distribute(
            _: *const Ident,
            body: unsafe extern "C" fn($counter, *mut c_void),
            captured: *mut c_void,
            count: $counter,
        ) {
            // SAFETY: the compiler passes a body with its own variables and its own trip count.
            (0..count).for_each(|iteration| unsafe { body(iteration, captured) });
        }

        /// `distribute parallel do`, which each of the region's `threads` calls.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $distribute_for(
            _: *const Ident,
            body: unsafe extern "C" fn($counter, *mut c_void),
            captured: *mut c_void,
            count: $counter,
            threads: $counter,
        ) {
            for iteration in share(count.into(), libomp().number_in_team(), threads.into()) {
                // SAFETY: the compiler passes a body with its own variables, and the iteration is
                // below its trip count.
                unsafe { body(iteration as $counter, captured) };
            }
        }

        /// `do`. flang neither emits the barrier at its end nor tells of `nowait`, and to wait is
        /// right in both cases.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $for(
            place: *const Ident,
            body: unsafe extern "C" fn($counter, *mut c_void),
            captured: *mut c_void,
            count: $counter,
            threads: $counter,
        ) {
            // SAFETY: with one team the two loops are the same, and so are their conditions.
            unsafe { $distribute_for(place, body, captured, count, threads) };
            libomp().barrier();
        }
    };
}

loops!(u32: __kmpc_distribute_static_loop_4u, __kmpc_distribute_for_static_loop_4u, __kmpc_for_static_loop_4u);
loops!(u64: __kmpc_distribute_static_loop_8u, __kmpc_distribute_for_static_loop_8u, __kmpc_for_static_loop_8u);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threads_share_every_iteration_evenly() {
        for (count, threads) in [(0, 3), (2, 5), (12, 4), (103, 7), (u64::MAX, 1), (u64::MAX, 6)] {
            let mut next = 0;
            for share in (0..threads).map(|thread| share(count, thread, threads)) {
                assert_eq!(share.start, next);
                assert!(share.end - share.start - count / threads <= 1);
                next = share.end;
            }
            assert_eq!(next, count);
        }
    }
}
