//! What waits for what. A kernel that must not finish yet waits at a gate.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::Duration;

use offsim::{Error, ErrorKind, Signal, ViewMut, scope};

use crate::harness::{builder, device, open_gate, two_devices, wait_at_gate};

#[test]
fn kernels_follow_each_other_on_one_array_with_no_wait() -> Result<(), Error> {
    let device = device();
    let (mut buffer, mut resident) = (device.buffer_from(&[1])?, device.resident(&[10])?);
    let stream = device.stream()?;
    scope(|scope| {
        scope.offload(&stream, (), wait_at_gate)?;
        scope.offload(&stream, (&mut buffer, &resident), |to, from| to[0] += from[0])?;
        scope.offload(&stream, (&mut buffer,), |it| it[0] *= 2)?;
        scope.offload(&stream, (&mut resident, &buffer), |to, from| to[0] += from[0])?;
        open_gate(&device)?;
        assert_eq!(resident.download()?, [32]);
        Ok(())
    })
}

#[test]
fn only_uses_that_conflict_wait_for_each_other() -> Result<(), Error> {
    let device = device();
    let (slow, quick) = (device.stream()?, device.stream()?);
    let (mut buffer, table) = (device.buffer::<u8>(2)?, device.buffer_from(&[5u8])?);
    let (left, mut right) = ViewMut::from(&mut buffer).split_at(1)?;
    slow.offload((left, &table), |left, table| {
        wait_at_gate();
        left[0] = table[0];
    })?;
    quick.offload((&mut right, &table), |right, table| right[0] = table[0] + 1)?.wait()?;
    assert_eq!((right.view(..)?.to_vec()?, table.to_vec()?), (vec![6], vec![5]));

    let both = quick.offload((&buffer,), |both| [both[0], both[1]])?;
    let is_early = both.is_done();
    open_gate(&device)?;
    assert_eq!((is_early, both.wait()?), (false, [5, 6]));
    Ok(())
}

/// The scheduler runs nothing until it is waited for, so a missing wait shows in every run.
#[test]
fn a_forgotten_signal_still_orders_later_uses() -> Result<(), Error> {
    for seed in 0..4 {
        let device = builder().backend("sim").reorder(seed).build()?.device(0)?;
        let (streams, mut digits) = ([device.stream()?, device.stream()?], device.buffer(1)?);
        let append: fn(u32, &mut [u32]) = |digit, digits| digits[0] = 10 * digits[0] + digit;
        for (digit, stream) in (1u32..5).zip(streams.iter().cycle()) {
            std::mem::forget(stream.offload((digit, &mut digits), append)?);
        }
        let read = streams[0].offload((&digits,), |digits| digits[0])?;
        device.offload((5u32, &mut digits), append)?;
        assert_eq!((read.wait()?, digits.to_vec()?), (1234, vec![12345]));
    }
    Ok(())
}

#[test]
fn a_seed_gives_one_order_although_streams_wait_for_each_other() -> Result<(), Error> {
    static TURN: AtomicU32 = AtomicU32::new(0);
    let turns = |pause| -> Result<Vec<u32>, Error> {
        let device = builder().backend("sim").reorder(3).build()?.device(0)?;
        let streams = [device.stream()?, device.stream()?, device.stream()?];
        let (mut buffer, mut signals) = (device.buffer::<u8>(1)?, Vec::new());
        for round in 0..4 {
            signals.push(streams[0].offload((&mut buffer,), |_| TURN.fetch_add(1, SeqCst))?);
            for stream in &streams[1..] {
                signals.push(stream.offload((&buffer,), |_| TURN.fetch_add(1, SeqCst))?);
                // With a pause, the writer is over before the next reader would wait for it.
                std::thread::sleep(pause);
            }
            signals.push(streams[round % 3].offload((), || TURN.fetch_add(1, SeqCst))?);
        }
        signals.iter().map(Signal::wait).collect()
    };
    assert_eq!(turns(Duration::ZERO)?, turns(Duration::from_millis(5))?);
    Ok(())
}

#[test]
fn a_stream_waits_for_an_event_on_another_device() -> Result<(), Error> {
    let [near, far] = two_devices(&builder());
    let (first, second, (log, logged)) = (near.stream()?, far.stream()?, channel());
    let note = |name| {
        let log = log.clone();
        move |_| log.send(name).unwrap()
    };
    first.offload((), wait_at_gate)?.on_completion(note("first"));
    let event = first.record()?;
    second.wait_for(&event)?;
    second.offload((), || ())?.on_completion(note("second"));
    far.stream()?.offload((), || ())?.wait()?;
    let is_early = event.is_done() || second.is_idle();
    open_gate(&near)?;
    second.wait()?;
    assert!(!is_early && event.is_done() && logged.try_iter().eq(["first", "second"]));
    Ok(())
}

#[test]
fn events_measure_the_work_between_them() -> Result<(), Error> {
    const PAUSE: Duration = Duration::from_millis(5);
    let stream = device().stream()?;
    let start = stream.record()?;
    stream.offload((), || std::thread::sleep(PAUSE))?;
    let end = stream.record()?;
    // A sleep is never shorter than it was asked to be, however busy the machine is.
    assert!(end.duration_since(&start) >= PAUSE);
    assert_eq!(start.duration_since(&end), Duration::ZERO);
    Ok(())
}

#[test]
fn a_stream_reports_a_failure_that_no_signal_has_once() -> Result<(), Error> {
    let stream = device().stream()?;
    let divide: fn(u8) -> u8 = |divisor| 1 / divisor;
    stream.offload((0u8,), divide)?.wait().unwrap_err();
    stream.wait()?;
    stream.offload((0u8,), divide)?;
    (0..20).try_for_each(|_| stream.offload((1u8,), divide).map(drop))?;
    assert_eq!(stream.wait().unwrap_err().kind(), ErrorKind::KernelPanicked);
    stream.wait()
}

#[test]
fn a_callback_can_read_what_its_own_offload_wrote() -> Result<(), Error> {
    let (device, (send, received)) = (device(), channel());
    let (stream, mut buffer) = (device.stream()?, device.buffer::<u8>(1)?);
    stream.offload((), wait_at_gate)?;
    let signal = stream.offload((&mut buffer,), |bytes| bytes[0] = 9)?;
    signal.on_completion(move |_| send.send(buffer.to_vec()).unwrap());
    open_gate(&device)?;
    assert_eq!(received.recv().unwrap()?, [9]);
    Ok(())
}
