//! A small backend, written as one outside offsim's repository would be.
//!
//! A device is a child process that shares no memory with its host. Every copy and every call is a
//! request and a reply on one socket. The backend claims no [`Capabilities`] and no extensions, so
//! it also shows that the runtime needs none. `OFFSIM_BACKEND=socket` selects it.
//!
//! [`Capabilities`]: offsim_ports::Capabilities

mod connection;
mod message;
mod port;
mod sink;

use std::error::Error;

use offsim_backend::{Backend, Settings};
use offsim_domain::ByteLen;

pub use port::{Buffer, Process, SocketPort};
pub use sink::SocketSink;

/// The backend, as offsim's front ends find it.
#[derive(Debug)]
pub struct Socket;

offsim_backend::register!(Socket);

// SAFETY: the socket has no other user, so the sink gets exactly the inputs that `run` sent, and it
// connects only in a process that the port has marked as a sink. Each buffer is an allocation of
// its own there, and an event fires only after its reply has been stored.
unsafe impl Backend for Socket {
    const NAME: &'static str = "socket";
    type Port = SocketPort;
    type Sink = SocketSink;

    fn open(settings: &Settings) -> Result<SocketPort, Box<dyn Error + Send + Sync>> {
        let memory = settings.memory.unwrap_or(1 << 30);
        if memory == 0 {
            return Err("a device needs some memory".into());
        }
        Ok(SocketPort::new(settings.devices.unwrap_or(2), ByteLen::new(memory)))
    }

    unsafe fn connect(name: &str) -> Option<SocketSink> {
        // SAFETY: our caller has no other thread, so nothing reads the environment as it changes.
        unsafe { SocketSink::connect(name) }
    }
}
