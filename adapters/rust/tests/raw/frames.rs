//! Stack buffers.

use std::ptr::{null_mut, without_provenance};
use std::sync::Barrier;

use offsim::raw::{Flags, Kind, Offload, Tables, VarDesc};
use offsim::{ErrorKind, Runtime};

use crate::harness::*;

const LEN: i64 = 1 << 18;

fn tables() -> Tables {
    Tables::new()
        .entry("count", entry! {
            frame: *mut i32 = null_mut(); x: i32 = 0; [var(Kind::DataPtr, frame), var(Kind::Data, x)]
            { **frame += 1; *x = **frame }
        })
        .entry("panic", entry! { [] { assert!(is_host()) } })
}

fn frame_of<T>(locals: *const T, len: i64) -> VarDesc {
    var(Kind::DataPtr, locals).moving(NOCOPY, 1, len).alloc().flags(Flags::IS_STACK_BUF)
}

/// The call at a `depth` on a pretended stack, which grows down.
fn at(depth: usize) -> *const u8 {
    without_provenance((1 << 40) - (depth << 20))
}

/// Counts in the frame of a call, and returns the count.
fn count_in(runtime: &Runtime, offload: Offload<'_>, locals: *const u8, len: i64) -> i32 {
    let mut x = 0;
    runtime.try_run(offload, &[frame_of(locals, len), value(OUT, &raw mut x)]).unwrap();
    x
}

fn count(runtime: &Runtime, depth: usize, routine: i32) -> i32 {
    count_in(runtime, Offload::kernel("count").frame(at(depth), routine), at(depth), LEN)
}

#[test]
fn a_frame_lasts_until_its_call_is_known_to_have_returned() {
    let runtime = runtime(tables);
    let calls =
        [(0, 1), (0, 1), (1, 1), (2, 1), (2, 1), (1, 1), (2, 1), (2, 7), (2, 1), (0, 1), (1, 1)];
    let counts = calls.map(|(depth, routine)| count(&runtime, depth, routine));
    assert_eq!(counts, [1, 2, 1, 1, 2, 2, 1, 1, 1, 3, 1]);
    // Another size is another function, and another device has frames of its own.
    let again = Offload::kernel("count").frame(at(1), 1);
    assert_eq!(count_in(&runtime, again.device(1), at(1), LEN), 1);
    assert_eq!([LEN, 8].map(|len| count_in(&runtime, again, at(1), len)), [2, 1]);
}

#[test]
fn recursion_keeps_each_calls_locals() {
    fn descend(runtime: &Runtime, depth: u32) {
        let locals = [0u8; 16];
        let offload = Offload::kernel("count").frame(&locals, 1);
        assert_eq!(count_in(runtime, offload, locals.as_ptr(), 16), 1);
        if depth > 0 {
            descend(runtime, depth - 1);
        }
        assert_eq!(count_in(runtime, offload, locals.as_ptr(), 16), 2);
    }
    descend(&runtime(tables), 40);
}

#[test]
fn stale_frames_give_their_memory_back() {
    let runtime =
        Runtime::builder().tables(tables).memory(8 * LEN.cast_unsigned()).build().unwrap();
    for routine in 0..20 {
        assert_eq!([0, 1, 2].map(|depth| count(&runtime, depth, routine)), [1; 3]);
    }
}

#[test]
fn a_failed_offload_leaves_the_frames_as_they_were() {
    let runtime = runtime(tables);
    assert_eq!([count(&runtime, 0, 1), count(&runtime, 1, 1)], [1, 1]);
    let failed = runtime.try_run(Offload::kernel("panic").frame(at(0), 2), &[frame_of(at(0), LEN)]);
    assert_eq!(failed.unwrap_err().kind(), ErrorKind::KernelPanicked);
    assert_eq!([count(&runtime, 1, 1), count(&runtime, 0, 1), count(&runtime, 0, 2)], [2, 2, 1]);
}

#[test]
fn a_thread_never_releases_the_frames_of_another() {
    let (runtime, turn) = (runtime(tables), Barrier::new(4));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (runtime, turn) = (&runtime, &turn);
            scope.spawn(move || {
                // Their frames are interleaved, and each pops two in every round.
                let counts: Vec<_> = (0..5)
                    .map(|_| {
                        turn.wait();
                        [0, 4, 8].map(|depth| count(runtime, depth + thread, 1))
                    })
                    .collect();
                assert_eq!(counts, [1, 2, 3, 4, 5].map(|round| [round, 1, 1]));
            });
        }
    });
}

#[test]
fn a_new_thread_inherits_no_frames_with_its_stack() {
    let runtime = runtime(tables);
    for _ in 0..4 {
        let runtime = runtime.clone();
        let thread =
            std::thread::spawn(move || [1, 2, 1, 0].map(|depth| count(&runtime, depth, 1)));
        assert_eq!(thread.join().unwrap(), [1, 1, 2, 1]);
    }
}

#[test]
fn a_team_shares_the_frame_of_its_first_thread() {
    let runtime = runtime(tables);
    let shared = |depth, routine| {
        count_in(
            &runtime,
            Offload::kernel("count").shared_frame(at(depth), routine),
            at(depth),
            LEN,
        )
    };
    assert_eq!([shared(0, 1), shared(1, 1), shared(0, 1), shared(1, 1)], [1, 1, 2, 1]);
    let worker = || [shared(5, 1), shared(0, 1), shared(5, 1), shared(0, 2), count(&runtime, 0, 1)];
    assert_eq!(std::thread::scope(|scope| scope.spawn(worker).join().unwrap()), [1, 3, 2, 1, 1]);
    assert_eq!(count(&runtime, 0, 1), 4);
}

#[test]
fn locals_are_kept_in_the_frame_at_their_own_places() {
    let runtime = runtime(|| {
        Tables::new().entry("k", entry! {
            frame: *mut [i32; 4] = null_mut(); [var(Kind::DataPtr, frame)] { (**frame)[3] += (**frame)[2] }
        })
    });
    let (locals, mut x) = ([0i32; 4], 5);
    let (offload, frame) = (Offload::kernel("k").frame(&locals, 1), frame_of(&locals, 16));
    let keep =
        value(IN, &raw mut x).with_into(Kind::DataPtr, &locals[2]).flags(Flags::IS_STACK_BUF);
    let fetch = |at| var(Kind::DataPtr, at).moving(OUT, 4, 1).flags(Flags::IS_STACK_BUF);
    let fetch =
        [3, 4].map(|at| fetch(locals.as_ptr().wrapping_add(at)).with_into(Kind::Data, &raw mut x));
    runtime.try_run(offload, &[frame, keep]).unwrap();
    runtime.try_run(offload, &[frame, fetch[0]]).unwrap();
    assert_eq!(x, 10);

    // Under OpenMP's rules, only the first reference moves it.
    let sent = |var| runtime.try_run(offload.openmp(), &[frame, var]).unwrap().traffic.bytes_sent;
    assert_eq!([sent(keep.alloc()), sent(keep.alloc())], [4, 0]);
    for (vars, words) in [(&[frame, fetch[1]][..], "outside its allocation"), (&[keep], "has none")]
    {
        assert!(runtime.try_run(offload, vars).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn a_frame_needs_no_alloc_if() {
    let runtime = runtime(tables);
    let (frame, mut x) = (VarDesc { alloc_if: 0, ..frame_of(at(0), LEN) }, 0);
    for expected in [1, 2] {
        let offload = Offload::kernel("count").frame(at(0), 1);
        runtime.try_run(offload, &[frame, value(OUT, &raw mut x)]).unwrap();
        assert_eq!(x, expected);
    }
}
