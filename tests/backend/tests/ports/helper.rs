//! What `TransportPort` does beyond the rules of the conformance suite.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use offsim_backend::transport::{Connection, Transport, TransportPort};
use offsim_domain::plan::Layout;
use offsim_domain::section::{Dim, Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{
    Blame, Cause, CoiError, CoiPort, Death, EngineInfo, PipelineOptions, SinkProgram,
};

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

/// Passes on the first message, and writes text in place of each later one.
struct GarblingWriter {
    socket: UnixStream,
    has_greeted: bool,
}

impl Write for GarblingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write_all(if self.has_greeted { b"noise" } else { bytes })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.has_greeted = true;
        Ok(())
    }
}

/// Starts the socket backend's sink, with its standard error in this file.
struct Garbling(PathBuf);

impl Transport for Garbling {
    fn start(&self, _: u32, program: &SinkProgram) -> io::Result<Connection> {
        let (socket, other_end) = UnixStream::pair()?;
        let mut command = Command::new(&program.executable);
        command.env("OFFSIM_SOCKET_SINK", &program.name).stdin(OwnedFd::from(other_end));
        let child = command.stderr(File::create(&self.0)?).spawn()?;
        let reader = socket.try_clone()?;
        Ok(Connection::new(reader, GarblingWriter { socket, has_greeted: false }, child))
    }
}

#[test]
fn a_sink_that_gets_a_garbled_request_says_so_and_exits() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let engine = EngineInfo::new("noisy", ByteLen::new(1), 1);
    let port = TransportPort::new(Garbling(log.path().into()), [engine]);
    let program = SinkProgram::in_this_executable("conformance");
    let process = port.create_process(&port.engine(0).unwrap(), &program).unwrap();
    let exited = CoiError::ProcessDied(Death::new(Cause::Exit(1), Blame::Nobody));
    assert_eq!(port.find_function(&process, "echo").unwrap_err(), exited);
    let printed = std::fs::read_to_string(log.path()).unwrap();
    assert!(printed.ends_with("the connection delivered a garbled message\n"), "{printed}");
}
