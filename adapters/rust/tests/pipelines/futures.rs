//! Signals and events as futures.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use offsim::{Error, ErrorKind};

use crate::harness::{block_on, builder, device, open_gate, wait_at_gate};

#[derive(Default)]
struct Count(AtomicU32);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

#[test]
fn a_pipeline_can_be_awaited_on_another_thread() {
    for builder in [builder(), builder().backend("sim").reorder(1)] {
        let task = async move {
            let device = builder.build()?.device(0)?;
            let (stream, mut values) = (device.stream()?, device.buffer_from(&[1, 2])?);
            stream.offload((&mut values,), |values| values[0] = 0)?;
            stream.record()?.await;
            let failure = stream.offload((&values,), |values| values[1] / values[0])?.await;
            stream.wait()?;
            let sum = stream.offload((&values,), |values| values[0] + values[1])?.await?;
            Ok::<_, Error>((failure.unwrap_err().kind(), sum))
        };
        let outcome = std::thread::spawn(|| block_on(task)).join().unwrap();
        assert_eq!(outcome, Ok((ErrorKind::KernelPanicked, 2)));
    }
}

#[test]
fn each_task_is_woken_once_however_often_it_polls() -> Result<(), Error> {
    let device = device();
    let stream = device.stream()?;
    let mut signal = stream.offload((), wait_at_gate)?;
    let counts: [Arc<Count>; 2] = Default::default();
    let wakers = counts.clone().map(Waker::from);
    let early = [0, 1, 0, 0].map(|task| poll(&mut signal.clone(), &wakers[task]).is_pending());
    open_gate(&device)?;
    stream.wait()?;
    assert_eq!((early, counts.map(|count| count.0.load(SeqCst))), ([true; 4], [1, 1]));
    assert_eq!(poll(&mut signal, &wakers[0]), Poll::Ready(Ok(())));
    Ok(())
}

#[test]
fn an_offload_goes_on_when_its_future_is_dropped() -> Result<(), Error> {
    let device = device();
    let (stream, mut buffer) = (device.stream()?, device.buffer::<u8>(1)?);
    let mut signal = stream.offload((&mut buffer,), |bytes| {
        wait_at_gate();
        bytes[0] = 1;
        [7u64; 512]
    })?;
    let is_pending = poll(&mut signal, Waker::noop()).is_pending();
    drop(signal);
    open_gate(&device)?;
    assert_eq!((is_pending, buffer.to_vec()?), (true, vec![1]));
    Ok(())
}

#[test]
fn a_wakers_panic_spares_the_stream() -> Result<(), Error> {
    struct Panic;
    impl Wake for Panic {
        fn wake(self: Arc<Self>) {
            resume_unwind(Box::new(7));
        }
    }
    let device = device();
    let stream = device.stream()?;
    let _ = poll(&mut stream.offload((), wait_at_gate)?, &Arc::new(Panic).into());
    open_gate(&device)?;
    let panic = catch_unwind(AssertUnwindSafe(|| stream.wait())).unwrap_err();
    assert_eq!((panic.downcast_ref(), stream.offload((), || 1)?.wait()), (Some(&7), Ok(1)));
    Ok(())
}
