//! Offloads that the host does not wait for. No test depends on timing: a kernel that must not
//! finish yet waits at a gate, which a later offload opens.

#![allow(clippy::unwrap_used)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::Duration;

use offsim::{Axis, Device, Error, ErrorKind, Runtime, inout, input, output, scope};

static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);

fn wait_at_gate() {
    while !GATE_IS_OPEN.load(SeqCst) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn open_gate(device: &Device) -> Result<(), Error> {
    device.offload((), || GATE_IS_OPEN.store(true, SeqCst))
}

fn device() -> Device {
    Runtime::builder().devices(1).memory(1 << 20).build().unwrap().device(0).unwrap()
}

#[test]
fn the_host_and_other_streams_go_on_while_a_kernel_runs() -> Result<(), Error> {
    let device = device();
    let (slow, quick, mut values) = (device.stream()?, device.stream()?, [1, 2]);
    let blocked = scope(|scope| {
        let blocked = scope.offload(&slow, (inout(&mut values),), |values| {
            wait_at_gate();
            values.reverse();
            7
        })?;
        assert_eq!(scope.offload(&quick, (2,), |two| two + 2)?.wait(), Ok(4));
        assert!(!blocked.is_done() && !slow.is_idle() && quick.is_idle());
        open_gate(&device)?;
        assert_eq!([blocked.wait(), blocked.wait()], [Ok(7), Ok(7)]);
        Ok(blocked)
    })?;
    assert_eq!((values, blocked.wait(), slow.is_idle()), ([2, 1], Ok(7), true));
    assert_eq!((device.traffic().bytes_sent, device.traffic().bytes_received), (12, 16));
    Ok(())
}

#[test]
fn a_stream_keeps_its_order_and_each_offloads_values() -> Result<(), Error> {
    static TURN: AtomicU32 = AtomicU32::new(0);
    let (device, mut turns) = (device(), [[0; 2]; 500]);
    let stream = device.stream()?;
    scope(|scope| {
        scope.offload(&stream, (), wait_at_gate)?;
        for (number, turn) in (0u32..).zip(&mut turns) {
            let arguments = (number, output(turn));
            scope.offload(&stream, arguments, |number, turn| {
                turn.copy_from_slice(&[number, TURN.fetch_add(1, SeqCst)]);
            })?;
        }
        open_gate(&device)
    })?;
    assert!(turns.into_iter().eq((0..500).map(|number| [number; 2])));
    Ok(())
}

#[test]
fn a_scope_waits_for_forgotten_signals_even_when_it_panics() -> Result<(), Error> {
    let (device, mut values) = (device(), [0; 4]);
    let stream = device.stream()?;
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        scope(|scope| -> Result<(), Error> {
            scope.offload(&stream, (), || std::thread::sleep(Duration::from_millis(20)))?;
            std::mem::forget(
                scope.offload(&stream, (output(&mut values),), |values| values.fill(1)),
            );
            std::panic::resume_unwind(Box::new(()))
        })
    }));
    assert!(panicked.is_err() && values == [1; 4]);
    Ok(())
}

#[test]
fn a_failure_is_reported_by_its_signal_or_else_by_its_scope() -> Result<(), Error> {
    let stream = device().stream()?;
    let divide: fn(u8) -> u8 = |divisor| 1 / divisor;
    scope(|scope| {
        assert_eq!(
            scope.offload(&stream, (0u8,), divide)?.wait().unwrap_err().kind(),
            ErrorKind::KernelPanicked
        );
        Ok(())
    })?;
    let unnoticed = scope(|scope| {
        scope.offload(&stream, (0u8,), divide)?;
        (0..100).try_for_each(|_| scope.offload(&stream, (1u8,), divide)?.wait().map(drop))
    });
    let message = unnoticed.unwrap_err().to_string();
    assert!(message.contains("divide by zero") && message.contains(file!()), "{message}");
    Ok(())
}

#[test]
fn mistakes_are_reported_as_the_offload_is_queued() -> Result<(), Error> {
    let (device, most) = (device(), vec![0u8; 600 << 10]);
    let stream = device.stream()?;
    scope(|scope| {
        let bad = scope.offload(&stream, (input(&most).section(&[Axis::new(1)]),), |_| ());
        assert_eq!(bad.unwrap_err().kind(), ErrorKind::BadArgument);
        let first = scope.offload(&stream, (input(&most),), |_| wait_at_gate())?;
        let full = scope.offload(&stream, (input(&most),), |_| ()).unwrap_err();
        assert_eq!((full.kind(), full.argument()), (ErrorKind::OutOfMemory, Some(0)));
        open_gate(&device)?;
        first.wait()?;
        scope.offload(&stream, (input(&most),), |_| ()).map(drop)
    })
}

#[test]
fn callbacks_run_in_order_before_a_wait_returns() -> Result<(), Error> {
    let (device, (log, logged)) = (device(), channel());
    let stream = device.stream()?;
    let note = |name| {
        let log = log.clone();
        move |result| log.send((name, result)).unwrap()
    };
    scope(|scope| {
        scope.offload(&stream, (), wait_at_gate)?;
        let signal = scope.offload(&stream, (), || 5)?;
        signal.on_completion(note("first"));
        signal.on_completion(note("second"));
        assert!(logged.try_recv().is_err());
        open_gate(&device)?;
        signal.wait()?;
        signal.on_completion(note("late"));
        Ok(())
    })?;
    assert!(logged.try_iter().eq(["first", "second", "late"].map(|name| (name, Ok(5)))));
    Ok(())
}

#[test]
fn a_callbacks_panic_is_never_lost() -> Result<(), Error> {
    let device = device();
    let stream = device.stream()?;
    for is_over_already in [false, true] {
        let body = || {
            scope(|scope| {
                let signal = scope.offload(&stream, (), wait_at_gate)?;
                if is_over_already {
                    signal.wait()?;
                }
                signal.on_completion(|_| std::panic::resume_unwind(Box::new(7)));
                open_gate(&device)
            })
        };
        assert_eq!(catch_unwind(AssertUnwindSafe(body)).unwrap_err().downcast_ref(), Some(&7));
    }
    Ok(())
}

#[test]
fn a_stream_may_be_a_temporary() -> Result<(), Error> {
    let device = device();
    scope(|scope| {
        scope.offload(&device.stream()?, (), wait_at_gate)?;
        open_gate(&device)
    })
}

#[test]
fn a_crash_fails_all_that_is_queued() -> Result<(), Error> {
    let device = device();
    let streams = [device.stream()?, device.stream()?];
    scope(|scope| {
        let beside = scope.offload(&streams[0], (), wait_at_gate)?;
        let behind = scope.offload(&streams[0], (), || ())?;
        let crash = scope.offload::<_, ()>(&streams[1], (), || std::process::abort())?;
        let kinds = [crash, beside, behind].map(|signal| signal.wait().unwrap_err().kind());
        assert_eq!(kinds, [ErrorKind::KernelCrashed, ErrorKind::DeviceLost, ErrorKind::DeviceLost]);
        Ok(())
    })
}

#[test]
fn streams_get_threads_of_their_own_while_there_are_any() -> Result<(), Error> {
    fn allowed_cores() -> [u8; 32] {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
        format!("{:32}", list.trim()).as_bytes().try_into().unwrap()
    }
    let device = device();
    let count = device.thread_count().min(8);
    let streams = (0..count).map(|_| device.stream_on_threads(1)).collect::<Result<Vec<_>, _>>()?;
    let core = |stream| scope(|scope| scope.offload(stream, (), allowed_cores)?.wait()).unwrap();
    let core = |stream| str::from_utf8(&core(stream)).unwrap().trim().parse::<u32>().unwrap();
    assert!(streams.iter().map(core).is_sorted_by(|low, high| low < high));
    for count in [0, device.thread_count() + 1] {
        assert_eq!(device.stream_on_threads(count).unwrap_err().kind(), ErrorKind::BadArgument);
    }
    Ok(())
}
