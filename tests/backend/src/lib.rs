//! A backend whose devices are child processes, each at the other end of a socket.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use offsim_backend::transport::{Connection, Transport, TransportPort, TransportSink};
use offsim_backend::{Backend, Settings};
use offsim_domain::ByteLen;
use offsim_ports::{EngineInfo, SinkProgram};

/// Marks a process as a device. Its value is the name of the sink to run.
const SINK_VARIABLE: &str = "OFFSIM_SOCKET_SINK";

/// The backend.
#[derive(Debug)]
pub struct Socket;

impl Transport for Socket {
    fn start(&self, _engine: u32, program: &SinkProgram) -> io::Result<Connection> {
        // A program that lacks the sink runs its `main`, and would start devices without end.
        if std::env::var_os(SINK_VARIABLE).is_some() {
            return Err(io::Error::other("this process is itself meant to be a device"));
        }
        let mut command = Command::new(&program.executable);
        command.args(&program.arguments);
        if let Some(environment) = &program.environment {
            command.env_clear().envs(environment);
        }
        if !program.shows_output {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        let (writer, other_end) = UnixStream::pair()?;
        let reader = writer.try_clone()?;
        command.env(SINK_VARIABLE, &program.name).stdin(OwnedFd::from(other_end));
        Ok(Connection::new(reader, writer, command.spawn()?))
    }
}

/// Connects to the host through the socket that is this process's standard input.
///
/// # Safety
/// `Socket::start` must have started this process.
unsafe fn connect_to_host() -> Result<TransportSink, Box<dyn Error>> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A kernel that reads its standard input must not get the host's requests.
    let null = File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and standard input stays open.
    if unsafe { libc::dup2(null.as_raw_fd(), libc::STDIN_FILENO) } < 0 {
        return Err(io::Error::last_os_error().into());
    }
    // SAFETY: `start` gave the socket's other end to the port alone, and this end is now ours alone.
    Ok(unsafe { TransportSink::connect(socket.try_clone()?, socket) }?)
}

offsim_backend::register!(Socket);

// SAFETY: `TransportPort` and `TransportSink` keep their contracts over a private socket. `start`
// runs the program that was asked for, and `connect` returns a sink only where `start` marked one.
unsafe impl Backend for Socket {
    const NAME: &'static str = "socket";
    type Port = TransportPort;
    type Sink = TransportSink;

    fn open(settings: &Settings) -> Result<TransportPort, Box<dyn Error + Send + Sync>> {
        let (count, memory) = (settings.devices.unwrap_or(2), settings.memory.unwrap_or(1 << 30));
        if count > 64 {
            return Err("it has at most 64 devices".into());
        }
        if memory == 0 {
            return Err("a device needs some memory".into());
        }
        let threads = std::thread::available_parallelism()?.get().try_into()?;
        let engine = EngineInfo::new("a process behind a socket", ByteLen::new(memory), threads);
        Ok(TransportPort::new(Socket, vec![engine; count as usize]))
    }

    unsafe fn connect(name: &str) -> Option<TransportSink> {
        std::env::var_os(SINK_VARIABLE).filter(|wanted| wanted == name)?;
        // SAFETY: our caller has no other thread, so nothing reads the environment as it changes.
        unsafe { std::env::remove_var(SINK_VARIABLE) };
        // SAFETY: only `start` sets the variable, and no child of this process will inherit it.
        let sink = unsafe { connect_to_host() };
        // With `None`, this process would go on to run the program's `main`.
        Some(sink.unwrap_or_else(|error| {
            eprintln!("the device cannot reach its host: {error}");
            std::process::exit(1)
        }))
    }
}
