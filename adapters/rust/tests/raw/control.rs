//! Signals, streams, and the choice of a device.

use std::ptr::null_mut;
use std::sync::mpsc::channel;

use offsim::raw::{Flags, Kind, Offload, Tables};
use offsim::{ErrorKind, Runtime};

use crate::harness::*;

static mut DIGITS: u64 = 0;

fn tables() -> Tables {
    Tables::new()
        .entry("gated", entry! {
            p: *mut i32 = null_mut(); x: i32 = 0; [var(Kind::DataPtr, p), var(Kind::Data, x)]
            { pass_gate(); **p += *x; *x += 1 }
        })
        .entry("wait", entry! { [] { pass_gate() } })
        .entry("append", entry! { x: u64 = 0; [var(Kind::Data, x)] { DIGITS = 10 * DIGITS + *x; *x = DIGITS } })
        .entry("threads", entry! {
            x: usize = 0; [var(Kind::Data, x)] { *x = std::thread::available_parallelism().unwrap().get() }
        })
        .entry("panic", entry! { [] { assert!(is_host(), "on purpose") } })
}

fn kind_of<T: std::fmt::Debug>(outcome: Result<T, offsim::Error>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

#[test]
fn a_signalled_offload_overlaps_with_the_host_and_can_be_waited_for_twice() {
    let (runtime, mut a, mut x, mut b) = (runtime(tables), 1, 5, 3);
    let (raw, p, q) = (runtime.raw(), &raw mut a, &raw mut b);
    let vars =
        [var(Kind::DataPtr, &p).moving(INOUT, 4, 1).alloc().free(), value(INOUT, &raw mut x)];
    let status = runtime.try_run(Offload::kernel("gated").signal(p), &vars).unwrap();
    assert_eq!((status.device, status.traffic.bytes_sent), (Some(0), 8));
    let (done, callback) = channel();
    raw.on_completion(0, p, move |outcome| done.send(outcome).unwrap()).unwrap();

    // Transfers go on beside it, signalled or not.
    let send = var(Kind::DataPtr, &q).moving(IN, 4, 1).alloc();
    runtime.try_run(Offload::transfer(None).signal(q), &[send]).unwrap();
    raw.wait(0, q).unwrap();
    assert_eq!((runtime.copy_of(q), raw.is_signaled(0, p)), ([3], Ok(false)));
    assert!(callback.try_recv().is_err());

    open_gate(&runtime, 0);
    assert_eq!(
        [raw.wait(0, p), raw.wait(0, p), callback.try_recv().unwrap()],
        [Ok(()), Ok(()), Ok(())]
    );
    assert_eq!((a, x, raw.is_signaled(0, p)), (6, 6, Ok(true)));
}

#[test]
fn a_threads_kernels_keep_their_order() {
    let (runtime, mut digits) = (runtime(tables), [1u64, 2, 3]);
    let [first, second, third] = digits.each_mut().map(std::ptr::from_mut);
    runtime.try_run(Offload::kernel("wait").signal(&runtime), &[]).unwrap();
    runtime.try_run(Offload::kernel("append").signal(first), &[value(IN, first)]).unwrap();
    runtime.try_run(Offload::kernel("append").signal(second), &[value(IN, second)]).unwrap();
    // The queued offloads have taken their values already.
    unsafe { (*first, *second) = (8, 8) };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Another thread's kernel does not wait for them.
            runtime.run("append", &[value(IN, &7u64)]);
            open_gate(&runtime, 0);
        });
        runtime.run("append", &[value(INOUT, third)]);
    });
    assert_eq!(digits[2], 7123);
}

#[test]
fn a_tag_must_be_set_and_not_be_pending() {
    let (runtime, mut x) = (runtime(tables), 1);
    let (raw, p) = (runtime.raw(), &raw mut x);
    let send = [var(Kind::DataPtr, &p).moving(IN, 4, 1)];
    assert_eq!(
        kind_of(runtime.try_run(Offload::transfer(None).signal(p), &send)),
        ErrorKind::Unmapped
    );
    let error = raw.wait(0, p).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SignalNotSet);
    assert!(error.to_string().contains(&format!("{p:p}")), "{error}");

    runtime.try_run(Offload::kernel("wait").signal(p), &[]).unwrap();
    let again = || runtime.try_run(Offload::transfer(None).signal(p), &send.map(Modifiers::alloc));
    assert_eq!((kind_of(again()), runtime.has(p, 4)), (ErrorKind::SignalPending, false));
    assert_eq!(kind_of(raw.is_signaled(1, p)), ErrorKind::SignalNotSet);
    open_gate(&runtime, 0);
    raw.wait(0, p).unwrap();
    // A refused offload leaves the tag to the earlier one.
    assert_eq!(
        kind_of(runtime.try_run(Offload::transfer(None).signal(p), &send)),
        ErrorKind::Unmapped
    );
    assert_eq!((raw.wait(0, p), again().map(drop), raw.wait(0, p)), (Ok(()), Ok(()), Ok(())));
}

#[test]
fn many_signals_are_waited_for_and_each_has_its_own_outcome() {
    let (runtime, tags) = (runtime(tables), [1u64; 9]);
    for (at, tag) in tags.iter().enumerate() {
        let entry = if at % 3 == 0 { "panic" } else { "append" };
        runtime.try_run(Offload::kernel(entry).signal(tag), &[value(IN, tag)]).unwrap();
    }
    let failed = tags.iter().rev().map(|tag| runtime.raw().wait(0, tag).is_err());
    assert!(failed.eq([false, false, true].repeat(3)));
}

#[test]
fn a_stream_keeps_its_order_its_device_and_its_threads() {
    let (runtime, mut digits, mut threads) = (runtime(tables), [1u64, 2], 0usize);
    let stream = runtime.raw().create_stream(2, Some(1)).unwrap();
    let queue =
        |entry, vars: &[_]| runtime.try_run(Offload::kernel(entry).stream(stream), vars).unwrap();
    assert_eq!(queue("wait", &[]).device, Some(2));
    for digit in &mut digits {
        queue("append", &[value(INOUT, digit)]);
    }
    queue("threads", &[value(OUT, &raw mut threads)]);
    assert_eq!(runtime.raw().stream_is_idle(stream), Ok(false));
    open_gate(&runtime, 2);
    runtime.raw().wait_for_stream(stream).unwrap();
    assert_eq!((digits, runtime.raw().stream_is_idle(stream)), ([1, 12], Ok(true)));
    // COI's emulator has no CPU masks.
    let is_confined = std::env::var_os("OFFSIM_BACKEND").is_none();
    assert_eq!(
        threads,
        if is_confined { 1 } else { std::thread::available_parallelism().unwrap().get() }
    );
}

#[test]
fn all_streams_are_complete_only_when_the_last_is() {
    let runtime = runtime(tables);
    let raw = runtime.raw();
    let [_idle, busy, _elsewhere] =
        [0, 0, 1].map(|device| raw.create_stream(device, None).unwrap());
    runtime.try_run(Offload::kernel("wait").stream(busy), &[]).unwrap();
    let are_idle = || [Some(0), Some(1), None].map(|device| raw.streams_are_idle(device).unwrap());
    assert_eq!(are_idle(), [false, true, false]);
    raw.wait_for_streams(Some(1)).unwrap();
    open_gate(&runtime, 0);
    raw.wait_for_streams(None).unwrap();
    assert_eq!(are_idle(), [true; 3]);
}

#[test]
fn waiting_for_all_streams_reports_a_failure_on_any() {
    let (runtime, mut x) = (runtime(tables), 4u64);
    let streams = [0; 3].map(|device| runtime.raw().create_stream(device, None).unwrap());
    runtime.try_run(Offload::kernel("panic").stream(streams[1]), &[]).unwrap();
    runtime.try_run(Offload::kernel("append").stream(streams[1]), &[value(IN, &3u64)]).unwrap();
    let error = runtime.raw().wait_for_streams(None).unwrap_err();
    assert!(error.to_string().contains("on purpose"), "{error}");
    runtime.run("append", &[value(INOUT, &raw mut x)]);
    assert_eq!((x, runtime.raw().wait_for_streams(None)), (34, Ok(())));
}

#[test]
fn a_destroyed_stream_has_finished_and_is_refused() {
    let (runtime, mut x) = (runtime(tables), 4u64);
    let raw = runtime.raw();
    let stream = raw.create_stream(0, None).unwrap();
    let queue = Offload::kernel("append").stream(stream).optional();
    for _ in 0..2 {
        runtime.try_run(queue, &[value(IN, &1u64)]).unwrap();
    }
    raw.destroy_stream(stream).unwrap();
    assert_ne!(raw.create_stream(0, None), Ok(stream));
    let outcomes = [
        runtime.try_run(queue, &[value(IN, &1u64)]).map(drop),
        raw.wait_for_stream(stream),
        raw.stream_is_idle(stream).map(drop),
        raw.destroy_stream(stream),
    ];
    assert_eq!(outcomes.map(kind_of), [ErrorKind::NoSuchStream; 4]);
    runtime.run("append", &[value(INOUT, &raw mut x)]);
    assert_eq!(x, 114);
}

#[test]
fn device_numbers_wrap_around() {
    let runtime = runtime(tables);
    let count = runtime.device_count() as i32;
    let device = |number| runtime.try_run(Offload::transfer(None).device(number).optional(), &[]);
    assert_eq!(
        [-1, 1, count, count + 1].map(|it| device(it).unwrap().device),
        [0, 1, 0, 1].map(Some)
    );
    assert_eq!(kind_of(device(-2)), ErrorKind::NoSuchDevice);
}

#[test]
fn with_no_device_an_optional_offload_is_left_to_the_host() {
    let runtime = Runtime::builder().devices(0).tables(tables).build().unwrap();
    let (raw, offload) = (runtime.raw(), Offload::kernel("wait").device(3));
    assert_eq!(runtime.try_run(offload.optional(), &[]).unwrap().device, None);
    let outcomes = [
        runtime.try_run(offload, &[]).map(drop),
        raw.is_signaled(3, &runtime).map(drop),
        raw.create_stream(3, None).map(drop),
        raw.streams_are_idle(Some(3)).map(drop),
    ];
    assert_eq!(outcomes.map(kind_of), [ErrorKind::Unavailable; 4]);
}

#[test]
fn a_dead_device_fails_its_signals_and_is_unavailable_afterwards() {
    let runtime = runtime(|| {
        Tables::new().entry("exit", entry! { [] { if !is_host() { std::process::exit(3) } } })
    });
    runtime.try_run(Offload::kernel("exit").signal(&runtime), &[]).unwrap();
    let kind = kind_of(runtime.raw().wait(0, &runtime));
    assert!(matches!(kind, ErrorKind::KernelCrashed | ErrorKind::DeviceLost), "{kind:?}");
    assert_eq!(kind_of(runtime.try_run(Offload::transfer(None), &[])), ErrorKind::DeviceLost);
    assert_eq!(runtime.try_run(Offload::transfer(None).optional(), &[]).unwrap().device, None);
}

#[test]
fn dropping_the_runtime_finishes_what_is_queued() {
    let (runtime, mut digits) = (runtime(tables), [1u64; 9]);
    for digit in digits.each_mut().map(std::ptr::from_mut) {
        runtime.try_run(Offload::kernel("append").signal(digit), &[value(INOUT, digit)]).unwrap();
    }
    drop(runtime);
    assert_eq!(digits[8], 111_111_111);
}

#[test]
fn a_failed_offload_is_undone_even_behind_a_signalled_one() {
    let (runtime, mut x, mut remote) = (runtime(tables), 1, null_mut::<i32>());
    let p = &raw mut x;
    let pointer = var(Kind::DataPtr, &p).moving(IN, 4, 1);
    runtime.transfer(&[pointer.alloc()]);
    runtime.try_run(Offload::kernel("wait").signal(p), &[]).unwrap();
    // This transfer runs no entry, so it does not wait.
    runtime.try_run(Offload::transfer(Some("wait")), &[pointer]).unwrap();
    let target =
        var(Kind::DataPtr, &raw mut remote).moving(NOCOPY, 4, 1).alloc().flags(Flags::TARGETPTR);
    std::thread::scope(|scope| {
        scope.spawn(|| open_gate(&runtime, 0));
        assert!(runtime.try_run(Offload::kernel("panic"), &[pointer.free(), target]).is_err());
    });
    assert_eq!(
        (runtime.raw().is_signaled(0, p), runtime.copy_of(p), remote),
        (Ok(true), [1], null_mut())
    );
}

#[test]
fn a_tag_is_free_again_by_the_time_of_its_callback() {
    let (runtime, (called, callback), (release, released)) =
        (runtime(tables), channel(), channel::<()>());
    runtime.try_run(Offload::kernel("wait").signal(&runtime), &[]).unwrap();
    let linger = move |_| called.send(()).map(|()| _ = released.recv()).unwrap();
    runtime.raw().on_completion(0, &runtime, linger).unwrap();
    open_gate(&runtime, 0);
    callback.recv().unwrap();
    let again = runtime.try_run(Offload::transfer(None).signal(&runtime), &[]);
    drop(release);
    assert_eq!((again.map(drop), runtime.raw().wait(0, &runtime)), (Ok(()), Ok(())));
}

#[test]
fn an_optional_offload_that_does_not_fit_is_left_to_the_host() {
    let (runtime, mut a) = (Runtime::builder().memory(4096).build().unwrap(), [0u8; 5000]);
    let p = a.as_mut_ptr();
    let (offload, vars) =
        (Offload::transfer(None), [var(Kind::DataPtr, &p).moving(IN, 1, 5000).alloc()]);
    assert_eq!(runtime.try_run(offload.optional(), &vars).unwrap().device, None);
    assert_eq!(kind_of(runtime.try_run(offload, &vars)), ErrorKind::OutOfMemory);
}
