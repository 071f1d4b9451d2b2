//! What crosses the socket. Requests and replies have the same form.

use std::io::{self, Read, Write};

/// Marks a process as a sink. Its value is the device's index, the number of devices, and the
/// sink's name.
pub(crate) const SINK_VARIABLE: &str = "OFFSIM_SOCKET_SINK";

/// What a request asks for. Each names its arguments, then its bytes, then its reply.
pub(crate) mod operation {
    /// Whether to share its symbols; the image; the library's number.
    pub(crate) const LOAD: u64 = 1;
    /// The library's number; the name; the address.
    pub(crate) const FIND_SYMBOL: u64 = 2;
    /// The library's number.
    pub(crate) const UNLOAD: u64 = 3;
    /// No arguments; the name; the function's position.
    pub(crate) const FIND_FUNCTION: u64 = 4;
    /// The size, the alignment and the phase; no bytes; the address.
    pub(crate) const ALLOCATE: u64 = 5;
    /// The address.
    pub(crate) const FREE: u64 = 6;
    /// The address; the bytes to store there.
    pub(crate) const WRITE: u64 = 7;
    /// The address and the length; no bytes; the bytes that are there.
    pub(crate) const READ: u64 = 8;
    /// The size of its stack; no bytes; the pipeline's number.
    pub(crate) const OPEN_PIPELINE: u64 = 9;
    /// The pipeline's number. The reply comes after those of its calls.
    pub(crate) const CLOSE_PIPELINE: u64 = 10;
    /// The pipeline, the function and the size of the output; the input; the output.
    pub(crate) const RUN: u64 = 11;

    /// A reply, whose first argument is the result.
    pub(crate) const DONE: u64 = 12;
    /// A reply, whose bytes say why the request failed.
    pub(crate) const FAILED: u64 = 13;
}

#[derive(Debug)]
pub(crate) struct Message {
    /// A reply has the number of its request.
    pub(crate) id: u64,
    pub(crate) operation: u64,
    pub(crate) arguments: [u64; 3],
    pub(crate) bytes: Vec<u8>,
}

impl Message {
    pub(crate) fn send(&self, mut socket: impl Write) -> io::Result<()> {
        let [a, b, c] = self.arguments;
        let header = [self.id, self.operation, a, b, c, self.bytes.len() as u64];
        socket.write_all(header.map(u64::to_ne_bytes).as_flattened())?;
        socket.write_all(&self.bytes)
    }

    pub(crate) fn receive(mut socket: impl Read) -> io::Result<Self> {
        let mut header = [[0; 8]; 6];
        socket.read_exact(header.as_flattened_mut())?;
        let [id, operation, a, b, c, len] = header.map(u64::from_ne_bytes);
        // The buffer grows as bytes arrive, so a wrong length cannot exhaust the memory.
        let mut bytes = Vec::new();
        if socket.take(len).read_to_end(&mut bytes)? as u64 != len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { id, operation, arguments: [a, b, c], bytes })
    }
}
