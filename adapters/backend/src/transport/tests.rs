//! Each side, when the other one or the stream misbehaves. The conformance suite runs on the
//! example in `tests/backend`.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use offsim_domain::{ByteLen, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{Blame, Cause, CoiError, CoiPort, Death, EngineInfo, SinkPort, SinkProgram};
use zerocopy::IntoBytes;

use super::client::Client;
use super::message::{Message, Operation, RELEASE, Run};
use super::requests::{Expected, Outcome};
use super::server::Server;
use super::{Connection, DeviceProcess, Transport, TransportError, TransportPort, TransportSink};

/// A process that runs until it is given a status.
#[derive(Clone, Default)]
struct FakeProcess(Arc<OnceLock<Cause>>);

impl DeviceProcess for FakeProcess {
    fn try_wait(&mut self) -> Option<Cause> {
        self.0.get().copied()
    }

    fn kill(&mut self) {
        self.0.get_or_init(|| Cause::Signal(9));
    }
}

/// A client, and the other end of its connection.
fn connected() -> (Arc<Client>, UnixStream, FakeProcess) {
    let ((ours, theirs), process) = (UnixStream::pair().unwrap(), FakeProcess::default());
    let connection = Connection::new(ours.try_clone().unwrap(), ours, process.clone());
    (Client::start(connection).unwrap(), theirs, process)
}

fn encode(message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.send(&mut bytes).unwrap();
    bytes
}

fn done(id: u64, bytes: &[u8]) -> Vec<u8> {
    encode(&Message::reply(id, Ok((0, bytes.to_vec()))))
}

/// Makes a call with four bytes of output, lets `device` answer it, and returns the death that
/// follows. The call's number is 1.
fn death_after(device: impl FnOnce(&UnixStream, &FakeProcess)) -> Death {
    let (client, stream, process) = connected();
    let mut output = [7u8; 8];
    let expected = Expected::Output { pipeline: 0, to: Span::of_mut(&mut output[..4]) };
    // SAFETY: nothing touches `output` until the completion has been waited for.
    let call = unsafe { client.send(Message::request(Operation::Call, [0; 3], &[]), expected) };
    Message::receive(&mut &stream, 0).unwrap();
    device(&stream, &process);
    let Outcome::Died(death) = *call.unwrap().wait() else { panic!("the call was answered") };
    assert_eq!(output, [7; 8]);
    assert!(process.0.get().is_some(), "the process still runs");
    assert!(matches!(client.check(), Err(CoiError::ProcessDied(it)) if it.cause == death.cause));
    death
}

#[test]
fn a_reply_that_fits_no_request_ends_the_process_and_writes_nothing() {
    let with = |at: usize| {
        let mut reply = done(1, &[]);
        reply[at] = 0xFF;
        reply
    };
    let request = encode(&Message { id: 1, ..Message::request(Operation::Call, [0; 3], &[]) });
    let (text, no_operation, vast_length) = (b"hello\n".to_vec(), with(4), with(47));
    for reply in [text, no_operation, vast_length, request, done(2, &[]), done(1, &[0; 5])] {
        let death = death_after(|mut stream, _| stream.write_all(&reply).unwrap());
        assert_eq!(death, Death::new(Cause::BadMessage, Blame::Nobody), "{reply:?}");
    }
}

#[test]
fn a_read_that_gets_too_few_bytes_fails() {
    let (client, mut stream, _) = connected();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let id = Message::receive(&mut stream, 0).unwrap().id;
            stream.write_all(&done(id, &[0; 3])).unwrap();
        });
        let request = Message::request(Operation::Read, [0; 3], &[]);
        let message = client.fetch(request, 4, CoiError::BadImage).unwrap_err().to_string();
        assert_eq!(message, "the device's process sent a message that the host cannot understand");
    });
}

#[test]
fn a_stream_that_ends_inside_a_reply_is_a_lost_connection() {
    let death = death_after(|mut stream, _| {
        stream.write_all(&done(1, &[0; 4])[..50]).unwrap();
        stream.shutdown(Shutdown::Both).unwrap();
    });
    assert_eq!(death, Death::new(Cause::Disconnected(ErrorKind::UnexpectedEof), Blame::Nobody));
    assert!(death.to_string().contains("lost its connection to the host"), "{death}");
}

#[test]
fn a_stream_that_cannot_be_written_is_a_lost_connection() {
    let (client, stream, _) = connected();
    stream.shutdown(Shutdown::Read).unwrap();
    let error = client.ask(Message::request(Operation::Free, [0; 3], &[]), CoiError::BadImage);
    let death = Death::new(Cause::Disconnected(ErrorKind::BrokenPipe), Blame::Nobody);
    assert_eq!(error, Err(CoiError::ProcessDied(death)));
}

#[test]
fn a_death_is_noticed_even_if_the_stream_stays_open() {
    let death = death_after(|_, process| process.0.set(Cause::Exit(3)).unwrap());
    assert_eq!(death, Death::new(Cause::Exit(3), Blame::ThisCall));
}

/// Starts a process that has exited already.
struct NoSink;

impl Transport for NoSink {
    fn start(&self, _: u32, _: &SinkProgram) -> io::Result<Connection> {
        Ok(Connection::new(io::empty(), io::sink(), FakeProcess(Arc::new(Cause::Exit(2).into()))))
    }
}

#[test]
fn a_program_that_never_connects_is_named() {
    let port = TransportPort::new(NoSink, [EngineInfo::new("none", ByteLen::new(1), 1)]);
    let program = SinkProgram::new("any", "/bin/other".into(), Vec::new());
    let error = port.create_process(&port.engine(0).unwrap(), &program).unwrap_err().to_string();
    assert_eq!(error, "cannot start /bin/other: the device's process exited with status 2");
}

/// Gives one byte at a time.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(1).read(bytes)
    }
}

fn greet(bytes: &[u8]) -> Result<TransportSink, TransportError> {
    // SAFETY: the sink never serves, so the bytes can do nothing to this process.
    unsafe { TransportSink::connect(Trickle(Cursor::new(bytes.to_vec())), io::sink()) }
}

#[test]
fn a_sink_connects_only_after_a_whole_greeting_of_its_own_release() {
    let message = |operation, release: &str| {
        encode(&Message::request(operation, [1, 3, 0], release.as_bytes()))
    };
    let greeting = message(Operation::Greet, RELEASE);
    let sink = greet(&greeting).unwrap();
    assert_eq!((sink.engine_index(), sink.engine_count()), (1, 3));

    assert!(matches!(greet(&[]), Err(TransportError::Closed)));
    for len in 1..greeting.len() {
        assert!(matches!(greet(&greeting[..len]), Err(TransportError::Truncated)), "{len}");
    }
    for bytes in [b"login: ".to_vec(), message(Operation::Load, RELEASE)] {
        assert!(matches!(greet(&bytes), Err(TransportError::Garbled)));
    }
    let error = greet(&message(Operation::Greet, "0.0.1")).unwrap_err().to_string();
    assert_eq!(error, format!("the host has offsim 0.0.1, but the device has offsim {RELEASE}"));
}

#[test]
fn a_sink_refuses_requests_that_make_no_sense() {
    let run = |len| Run { address: 0, len }.as_bytes().to_vec();
    let malformed = "the request is malformed";
    let requests = [
        (Operation::Call, [9, 0, 0], Vec::new(), "there is no such pipeline"),
        (Operation::Call, [0, 0, 0], Vec::new(), malformed),
        (Operation::Unload, [9, 0, 0], Vec::new(), "there is no such library"),
        (Operation::Allocate, [8, 0, 0], Vec::new(), malformed),
        (Operation::Allocate, [1 << 62, 64, 0], Vec::new(), "the memory is full"),
        (Operation::Free, [8, 0, 0], Vec::new(), malformed),
        (Operation::Read, [2, 0, 0], run(1), malformed),
        (Operation::Read, [1, 0, 0], run(u64::MAX), malformed),
        (Operation::Write, [1, 0, 0], run(1), malformed),
        (Operation::Done, [0; 3], Vec::new(), malformed),
    ];
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let replies = Mutex::new(io::BufWriter::<Box<dyn Write + Send>>::new(Box::new(ours)));
    std::thread::scope(|scope| {
        // SAFETY: no request has an image, or bytes to write.
        let mut server = unsafe { Server::new(&[], &replies, scope) };
        let mut ask = |operation, arguments, bytes: &[u8]| {
            server.handle(Message::request(operation, arguments, bytes));
            Message::receive(&mut theirs, 100).unwrap()
        };
        assert_eq!(ask(Operation::OpenPipeline, [0; 3], &[]).operation, Operation::Done);
        for (operation, arguments, bytes, reason) in requests {
            let reply = ask(operation, arguments, &bytes);
            assert_eq!((reply.operation, &*reply.bytes), (Operation::Failed, reason.as_bytes()));
        }
    });
}
