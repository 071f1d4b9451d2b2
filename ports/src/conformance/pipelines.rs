//! Pipelines and events.

use offsim_domain::Span;

use super::Subject;
use super::harness::{pattern, range};
use crate::{CoiError, CoiPort, MAX_MESSAGE, PipelineOptions};

/// Inputs and outputs of any size from zero up to [`MAX_MESSAGE`] arrive whole.
pub fn messages_of_every_size_arrive<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    for len in [0, 1, 7, 40, 41, 64, 4095, MAX_MESSAGE - 1, MAX_MESSAGE] {
        let (input, mut output) = (pattern(len), vec![0xEE; len]);
        device.call(&mut pipeline, "echo", &input, &mut output).unwrap();
        assert!(output == input, "{len} bytes");
    }
}

/// A call with a longer message is refused. Its function does not run, and the pipeline stays
/// usable.
pub fn an_oversized_message_is_refused<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    let mut long = pattern(MAX_MESSAGE + 1);
    let outcomes = [
        device.call(&mut pipeline, "count", &long, &mut [0; 8]),
        device.call(&mut pipeline, "count", &[], &mut long),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(CoiError::Limit { limit: MAX_MESSAGE, .. })), "{outcome:?}");
    }
    assert_eq!(device.count(&mut pipeline), 0);
}

/// A pipeline runs its calls in order, however many are queued, and in whatever order they are
/// waited for.
pub fn a_pipeline_keeps_its_order<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    let count = device.port.find_function(&device.process, "count").unwrap();
    let mut counts = [u64::MAX; 300];
    let queue = |output: &mut u64| {
        let output = Span::of_mut(output);
        // SAFETY: each call has its own element of `counts`, which nothing touches until every call
        // has been waited for. `count` takes no input.
        unsafe { device.port.run(&device.process, &mut pipeline, &count, &[], output, &[]) }
    };
    let events = counts.iter_mut().map(queue).collect::<Result<Vec<_>, _>>().unwrap();
    events.iter().rev().chain(&events).for_each(|event| device.wait(event).unwrap());
    assert!(counts.into_iter().eq(0..300), "{counts:?}");
}

/// A call that is blocked holds up neither the host nor another pipeline.
pub fn pipelines_run_side_by_side<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let blocked = device.start(&mut device.pipeline(), "wait_for_gate", &[], &[]).unwrap();
    assert_eq!(device.count(&mut device.pipeline()), 0);
    assert_eq!(device.read(&device.buffer_of(&[4]), 0, 1).unwrap(), [4]);
    assert_eq!(device.port.poll(&device.process, &blocked), None);
    let briefly =
        || device.port.wait_briefly(&device.process, &blocked, std::time::Duration::from_millis(1));
    assert_eq!(briefly(), None);
    device.open_gate();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| device.wait(&blocked).unwrap());
        }
    });
    assert_eq!(device.port.poll(&device.process, &blocked), Some(Ok(())));
    assert!(briefly().is_none_or(|outcome| outcome.is_ok()));
}

/// A chain of a call, a write, calls on two more pipelines and a read runs in that order.
pub fn dependencies_order_copies_and_calls<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let (port, process) = (device.port, &device.process);
    let mut pipelines = [(); 3].map(|()| device.pipeline());
    let buffer = device.buffer_of(&[0; 4]);
    let increment = device.increment_input(&buffer, 4);
    let (sent, mut received) = ([10u8; 4], [0u8; 4]);
    let (from, to, all) = (Span::of(&sent).into(), Span::of_mut(&mut received).into(), range(0, 4));

    let is_deferred = port.capabilities().event_dependencies;
    let after = |event: P::Event| {
        if is_deferred {
            return vec![event];
        }
        device.open_gate();
        device.wait(&event).unwrap();
        Vec::new()
    };
    let gate = device.start(&mut pipelines[0], "wait_for_gate", &[], &[]).unwrap();
    // SAFETY: `sent` and the buffer stay unchanged until the last wait, whose read comes after this
    // copy.
    let write = unsafe { port.write(process, &buffer, &all, &from, &after(gate)) }.unwrap();
    let first = device.start(&mut pipelines[1], "increment", &increment, &after(write)).unwrap();
    let second = device.start(&mut pipelines[2], "increment", &increment, &after(first)).unwrap();
    // SAFETY: nothing touches `received` or destroys the buffer until the read has been waited for.
    let read = unsafe { port.read(process, &buffer, &all, &to, &after(second)) }.unwrap();
    if is_deferred {
        assert_eq!(port.poll(process, &read), None);
        assert_eq!(device.read(&buffer, 0, 4).unwrap(), [0; 4]);
    }
    device.open_gate();
    device.wait(&read).unwrap();
    assert_eq!(received, [12; 4]);
}

/// Destroying a pipeline waits for all of its calls, and any number of pipelines may come and go.
pub fn destroying_a_pipeline_drains_it<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let buffer = device.buffer_of(&[0]);
    let increment = device.increment_input(&buffer, 1);
    for round in 1..=600u32 {
        let mut pipeline = device.pipeline();
        let event = device.start(&mut pipeline, "increment", &increment, &[]).unwrap();
        device.port.destroy_pipeline(&device.process, pipeline);
        assert_eq!(device.port.poll(&device.process, &event), Some(Ok(())));
        assert_eq!(device.read(&buffer, 0, 1).unwrap(), [round as u8]);
    }
}

/// A mask confines its own pipeline. It affects neither a pipeline that runs beside it, nor one
/// that is made after it is destroyed.
pub fn a_mask_confines_its_pipeline_and_no_other<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let (port, process) = (device.port, &device.process);
    let parallelism = |pipeline: &mut P::Pipeline| {
        let mut count = [0; 8];
        device.call(pipeline, "parallelism", &[], &mut count).unwrap();
        usize::from_ne_bytes(count)
    };
    let mut free = device.pipeline();
    let all = parallelism(&mut free);
    let last = port.engine_info(&port.engine(0).unwrap()).unwrap().threads - 1;
    let cpus = port.capabilities().cpu_masks.then(|| [last].into_iter().collect());
    let mut confined = port.create_pipeline(process, &PipelineOptions { cpus }).unwrap();
    assert_eq!(parallelism(&mut confined), cpus.map_or(all, |_| 1));
    port.destroy_pipeline(process, confined);
    assert_eq!([parallelism(&mut free), parallelism(&mut device.pipeline())], [all; 2]);
}

/// Many threads can offload at once, each on its own pipeline, while they create and destroy
/// buffers.
pub fn many_threads_offload_at_once<P: CoiPort>(subject: &Subject<P>) {
    let device = &subject.start(0);
    std::thread::scope(|scope| {
        for thread in 0..8u8 {
            scope.spawn(move || {
                let mut pipeline = device.pipeline();
                for len in (1..5000).step_by(97) {
                    let buffer = device.buffer_of(&vec![thread; len]);
                    device.increment(&mut pipeline, &buffer, len);
                    assert!(device.read(&buffer, 0, len).unwrap() == vec![thread + 1; len]);
                    device.port.destroy_buffer(&device.process, buffer);
                }
            });
        }
    });
}
