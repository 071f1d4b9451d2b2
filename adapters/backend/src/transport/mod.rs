//! Both sides of a backend, over any reliable stream of bytes.
//!
//! A backend implements [`Transport`], whose one method starts a device's process and returns a
//! [`Connection`] to it. [`TransportPort`] makes a [`CoiPort`](offsim_ports::CoiPort) of that. In
//! the device's process, [`TransportSink`] makes a [`SinkPort`](offsim_ports::SinkPort) of the
//! stream's other end. The manual's page *Writing a backend* builds a whole backend in this way.
//!
//! The design choices:
//!
//! - **Everything is a request and a reply**, so the two sides share no memory. The messages are
//!   internal, and a sink refuses a host of another release.
//! - **The host distrusts replies.** One that does not fit its request ends the process, and never
//!   reaches the host's memory.
//! - **No caller touches the stream.** Each process has a thread that writes, one that reads and
//!   one that watches for its end. So no call waits for a dead process, whatever the stream does.
//! - **A copy is finished when its method returns.** It crosses in parts of at most 1 MiB, so
//!   neither side needs room for a second copy of a buffer.

mod client;
mod connection;
mod copies;
mod message;
mod port;
mod requests;
mod server;
mod sink;
#[cfg(test)]
mod tests;

pub use self::connection::{Connection, DeviceProcess, Transport};
pub use self::message::TransportError;
pub use self::port::TransportPort;
pub use self::sink::TransportSink;
