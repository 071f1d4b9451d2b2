//! What `TransportPort` does beyond the rules of the conformance suite.

use offsim_backend::transport::TransportPort;
use offsim_domain::plan::Layout;
use offsim_domain::section::{Dim, Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{Blame, Cause, CoiError, CoiPort, Death, PipelineOptions, SinkProgram};

use crate::subject::port;

type Process = <TransportPort as CoiPort>::Process;

fn start() -> (TransportPort, Process) {
    let (port, program) = (port(), SinkProgram::in_this_executable("conformance"));
    let process = port.create_process(&port.engine(0).unwrap(), &program).unwrap();
    (port, process)
}

fn first(len: usize) -> Section<Offset> {
    Span::new(Offset::new(0), ByteLen::new(len as u64)).unwrap().into()
}

#[test]
fn a_section_of_many_requests_arrives_whole() {
    let (port, process) = start();
    // The first has more runs than one request takes. The second's runs straddle requests.
    for (run, count) in [(3u64, 10_000), (700_000, 4)] {
        let step = run + 5;
        let dims = [Dim { count, step: step.cast_signed() }];
        let section = Section::new(Offset::new(0), Shape::new(ByteLen::new(run), dims).unwrap());
        let (section, size) = (section.unwrap(), ByteLen::new(step * count));
        let buffer = port.create_buffer(&process, Layout::new(size).with_zeroed(true)).unwrap();
        let sent: Vec<u8> = (1..=251).cycle().take((run * count) as usize).collect();
        let (mut received, mut all) = (vec![0u8; sent.len()], vec![9u8; size.as_usize()]);
        let (to, to_all) = (Span::of_mut(&mut *received).into(), Span::of_mut(&mut *all).into());
        // SAFETY: each vector has its section's size, and the copies are asserted to be finished.
        let events = unsafe {
            [
                port.write(&process, &buffer, &section, &Span::of(&*sent).into(), &[]),
                port.read(&process, &buffer, &section, &to, &[]),
                port.read(&process, &buffer, &first(size.as_usize()), &to_all, &[]),
            ]
        };
        assert!(events.into_iter().all(|event| port.was_immediate(&event.unwrap())));
        let spread = sent.chunks(run as usize).flat_map(|run| [run, &[0; 5]].concat());
        assert!(received == sent && spread.eq(all), "runs of {run} bytes");
    }
}

#[test]
fn a_bad_address_and_a_missing_capability_are_refused() {
    let (port, process) = start();
    let nowhere = Span::new(DeviceAddr::new(8), ByteLen::new(4)).unwrap();
    let bad = port.wrap_memory(&process, nowhere).unwrap();
    let good = port.create_buffer(&process, Layout::new(ByteLen::new(4))).unwrap();
    let mut bytes = [0u8; 4];
    let host = Span::of_mut(&mut bytes).into();
    // SAFETY: `bytes` outlives the copies, each of which is finished when it returns.
    let errors = unsafe {
        let event = port.write(&process, &good, &first(4), &host, &[]).unwrap();
        [
            port.write(&process, &bad, &first(4), &host, &[]).unwrap_err(),
            port.read(&process, &bad, &first(4), &host, &[]).unwrap_err(),
            port.read(&process, &good, &first(4), &host, &[event]).unwrap_err(),
        ]
    };
    let bad_address = || CoiError::BadAddress(nowhere);
    assert_eq!(errors, [bad_address(), bad_address(), CoiError::Unsupported("event dependencies")]);
    let mut options = PipelineOptions::default();
    options.cpus = Some([0].into_iter().collect());
    let error = port.create_pipeline(&process, &options).unwrap_err();
    assert_eq!((error, port.check_process(&process)), (CoiError::Unsupported("CPU masks"), Ok(())));
}

#[test]
fn a_function_that_panics_ends_the_process() {
    let (port, mut program) = (port(), SinkProgram::in_this_executable("conformance"));
    program.shows_output = false;
    let process = port.create_process(&port.engine(0).unwrap(), &program).unwrap();
    let mut pipeline = port.create_pipeline(&process, &PipelineOptions::default()).unwrap();
    let (echo, nowhere) = (port.find_function(&process, "echo"), Span::empty(HostAddr::default()));
    // SAFETY: there is no output, for which `echo` panics. It takes no addresses.
    let call = unsafe { port.run(&process, &mut pipeline, &echo.unwrap(), &[1], nowhere, &[]) };
    let aborted = CoiError::ProcessDied(Death::new(Cause::Signal(6), Blame::ThisCall));
    assert_eq!(port.wait(&process, &call.unwrap()), Err(aborted));
}
