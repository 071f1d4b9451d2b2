//! What crosses the stream. Requests and replies have the same form.

use std::io::{self, Read, Write};

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The release of offsim, which both sides must have in common.
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Starts each message, so that other bytes in the stream are not taken for one.
const MAGIC: [u8; 4] = *b"ofsm";

/// Why a stream gave no usable message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// The stream ended between two messages.
    #[error("the connection is closed")]
    Closed,
    /// The stream ended inside a message.
    #[error("the connection closed in the middle of a message")]
    Truncated,
    /// The bytes are no message, or not one that may come at this point.
    #[error("the connection delivered a garbled message")]
    Garbled,
    /// The host was built from this release of offsim, and the sink from another.
    #[error("the host has offsim {0}, but the device has offsim {RELEASE}")]
    OtherRelease(String),
    /// Reading or writing failed.
    #[error("the connection failed: {0}")]
    Io(#[from] io::Error),
}

/// What a message asks for. Each request names its arguments, then its bytes, then its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u32)]
pub(super) enum Operation {
    /// The device's index and the number of devices; the host's release.
    Greet,
    /// Whether to share its symbols; the image; the library's number.
    Load,
    /// The library's number; the name; the address.
    FindSymbol,
    /// The library's number.
    Unload,
    /// No arguments; the name; the function's position.
    FindFunction,
    /// The size, the alignment and the phase; no bytes; the address.
    Allocate,
    /// The address.
    Free,
    /// A count; that many [`Run`]s, and then the bytes to store in them.
    Write,
    /// A count; that many [`Run`]s; the bytes that are in them.
    Read,
    /// The size of its stack, or 0 for the default; no bytes; the pipeline's number.
    OpenPipeline,
    /// The pipeline's number. The reply comes after those of its calls.
    ClosePipeline,
    /// The pipeline, the function and the size of the output; the input; the output.
    Call,
    /// This has no reply.
    Exit,
    /// A reply, whose first argument is the result.
    Done,
    /// A reply, whose bytes say why the request failed.
    Failed,
}

/// Contiguous bytes of the device's memory.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub(super) struct Run {
    pub(super) address: u64,
    pub(super) len: u64,
}

#[derive(TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    operation: Operation,
    id: u64,
    arguments: [u64; 3],
    len: u64,
}

#[derive(Debug)]
pub(super) struct Message {
    /// A reply has the number of its request.
    pub(super) id: u64,
    pub(super) operation: Operation,
    pub(super) arguments: [u64; 3],
    pub(super) bytes: Vec<u8>,
}

impl Message {
    /// The most bytes of memory that a request to copy may cover.
    pub(super) const MAX_COPY: usize = 1 << 20;

    /// A request that has no number yet.
    pub(super) fn request(operation: Operation, arguments: [u64; 3], bytes: &[u8]) -> Self {
        Self { id: 0, operation, arguments, bytes: bytes.to_vec() }
    }

    /// The reply to the request `id`: a result and bytes, or the reason for a failure.
    pub(super) fn reply(id: u64, outcome: Result<(u64, Vec<u8>), String>) -> Self {
        let (operation, (result, bytes)) = match outcome {
            Ok(done) => (Operation::Done, done),
            Err(reason) => (Operation::Failed, (0, reason.into())),
        };
        Self { id, operation, arguments: [result, 0, 0], bytes }
    }

    pub(super) fn send(&self, stream: &mut dyn Write) -> io::Result<()> {
        let Self { id, operation, arguments, ref bytes } = *self;
        let header = Header { magic: MAGIC, operation, id, arguments, len: bytes.len() as u64 };
        stream.write_all(header.as_bytes())?;
        stream.write_all(bytes)?;
        stream.flush()
    }

    /// Reads the next message, which may have at most `limit` bytes after its header.
    pub(super) fn receive(stream: &mut dyn Read, limit: usize) -> Result<Self, TransportError> {
        // Stray text may be shorter than a header, so the start is judged before more is awaited.
        let mut header = Vec::with_capacity(size_of::<Header>());
        match stream.take(MAGIC.len() as u64).read_to_end(&mut header)? {
            0 => return Err(TransportError::Closed),
            _ if !MAGIC.starts_with(&header) => return Err(TransportError::Garbled),
            _ => fill(stream, &mut header, size_of::<Header>())?,
        }
        let header = Header::try_read_from_bytes(&header).ok().filter(|it| it.len <= limit as u64);
        let Header { operation, id, arguments, len, .. } = header.ok_or(TransportError::Garbled)?;
        // Beyond this, the buffer grows as bytes arrive, so a wrong length cannot exhaust memory.
        let mut bytes = Vec::with_capacity((len as usize).min(2 * Self::MAX_COPY));
        fill(stream, &mut bytes, len as usize)?;
        Ok(Self { id, operation, arguments, bytes })
    }
}

/// Reads until `bytes` is `len` long.
fn fill(stream: &mut dyn Read, bytes: &mut Vec<u8>, len: usize) -> Result<(), TransportError> {
    stream.take((len - bytes.len()) as u64).read_to_end(bytes)?;
    if bytes.len() == len { Ok(()) } else { Err(TransportError::Truncated) }
}
