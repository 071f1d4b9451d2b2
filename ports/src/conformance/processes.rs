//! Engines, processes and libraries.

use std::sync::atomic::Ordering::SeqCst;

use offsim_domain::{ByteLen, Span};

use super::Subject;
use super::functions::COUNTER;
use crate::{CoiError, CoiPort, PipelineOptions, SinkProgram};

/// Each index below the count names an engine, and the next does not.
pub fn engines_are_counted_and_described<P: CoiPort>(Subject { port, .. }: &Subject<P>) {
    let count = port.engine_count();
    assert!(count >= 2, "the suite needs two engines");
    for index in 0..count {
        let info = port.engine_info(&port.engine(index).unwrap()).unwrap();
        assert!(info.threads > 0 && info.memory >= ByteLen::new(16 << 20), "{info:?}");
    }
    let error = port.engine(count).err();
    assert_eq!(error, Some(CoiError::NoSuchEngine { index: count.into(), count }));
}

/// A process sees neither the host's globals nor those of another process.
pub fn each_process_has_memory_of_its_own<P: CoiPort>(subject: &Subject<P>) {
    COUNTER.store(1000, SeqCst);
    let devices = [subject.start(0), subject.start(1)];
    let mut pipelines = [devices[0].pipeline(), devices[1].pipeline()];
    let counts = [0, 0, 1, 0, 1].map(|at| devices[at].count(&mut pipelines[at]));
    assert_eq!(counts, [0, 1, 0, 2, 1]);
    assert_eq!(COUNTER.load(SeqCst), 1000);
}

/// Looking up an unknown function gives an error that names it, and the process stays usable.
pub fn an_unknown_function_is_refused<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let error = device.port.find_function(&device.process, "absent").err();
    assert_eq!(error, Some(CoiError::NoSuchSymbol("absent".into())));
    assert_eq!(device.count(&mut device.pipeline()), 0);
}

/// Starting a program that does not exist gives an error that names it.
pub fn a_missing_program_is_refused<P: CoiPort>(Subject { port, .. }: &Subject<P>) {
    let program = SinkProgram::new("any", "/no/such/sink".into(), Vec::new());
    let error = port.create_process(&port.engine(0).unwrap(), &program).err().unwrap();
    assert!(error.to_string().contains("/no/such/sink"), "{error}");
}

/// Each load of a library has globals of its own, which are initialised and can be wrapped.
pub fn a_library_gives_its_symbols<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let (port, process) = (device.port, &device.process);
    let global = |library: &P::Library, name: &str, len| {
        let address = port.find_symbol(process, library, name.as_bytes()).unwrap();
        port.wrap_memory(process, Span::new(address, ByteLen::new(len)).unwrap()).unwrap()
    };
    let ints = |values: [i32; 4]| values.map(i32::to_ne_bytes).concat();
    for _ in 0..2 {
        let library = port.load_library(process, &subject.library).unwrap();
        let constructed = global(&library, "constructed", 4);
        assert_eq!(device.read(&constructed, 0, 4).unwrap(), 7i32.to_ne_bytes());
        let initialized = global(&library, "initialized", 16);
        device.write(&initialized, 4, &9i32.to_ne_bytes()).unwrap();
        assert_eq!(device.read(&initialized, 0, 16).unwrap(), ints([1, 9, 3, 4]));
        let error = port.find_symbol(process, &library, b"absent").err();
        assert_eq!(error, Some(CoiError::NoSuchSymbol("absent".into())));
        port.destroy_buffer(process, constructed);
        port.destroy_buffer(process, initialized);
        port.unload_library(process, library).unwrap();
    }
}

/// A malformed library is refused, and the process can still load a valid one.
pub fn a_malformed_library_is_refused<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    for image in [&b"not a library"[..], &subject.library[..40], &[]] {
        let error = device.port.load_library(&device.process, image).err();
        assert!(matches!(error, Some(CoiError::BadImage(_))), "{error:?}");
    }
    assert!(device.port.load_library(&device.process, &subject.library).is_ok());
}

/// Nothing waits for a dead process, and other processes go on.
pub fn death_fails_pending_and_later_work<P: CoiPort>(subject: &Subject<P>) {
    let (device, neighbour) = (subject.start(0), subject.start(1));
    let (mut blocked, mut dying) = (device.pipeline(), device.pipeline());
    let buffer = device.buffer_of(&[1; 8]);
    let pending = device.start(&mut blocked, "wait_for_gate", &[], &[]).unwrap();
    let outcomes = [
        device.call(&mut dying, "exit", &[], &mut []),
        device.wait(&pending),
        device.port.poll(&device.process, &pending).unwrap(),
        device.port.check_process(&device.process),
        device.call(&mut dying, "echo", &[], &mut []),
        device.read(&buffer, 0, 8).map(drop),
        device.port.create_pipeline(&device.process, &PipelineOptions::default()).map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(CoiError::ProcessDied(_))), "{outcome:?}");
    }
    device.port.destroy_buffer(&device.process, buffer);
    device.port.destroy_pipeline(&device.process, blocked);
    assert_eq!(neighbour.count(&mut neighbour.pipeline()), 0);
}

/// Stopping does not wait for a call that never returns.
pub fn a_busy_process_can_be_stopped<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let endless = device.start(&mut device.pipeline(), "wait_for_gate", &[], &[]).unwrap();
    device.port.stop_process(&device.process);
    assert!(matches!(device.wait(&endless), Err(CoiError::ProcessDied(_))));
}
