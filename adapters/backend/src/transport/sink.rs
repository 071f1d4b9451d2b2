//! The device's side.

use std::fmt;
use std::io::{BufReader, BufWriter, Read, Write};

use offsim_linux::process::exit_immediately;
use offsim_linux::sync::Mutex;
use offsim_ports::{RunFunction, SinkPort};

use super::message::{Message, Operation, RELEASE, TransportError};
use super::server::{Replies, Server};

/// The most bytes that the name of a release may have.
const MAX_GREETING: usize = 256;

/// The device's side of a backend whose host has a [`TransportPort`](super::TransportPort).
///
/// While it serves, a stream that ends or fails makes the process exit at once with the status 1,
/// because the host can no longer stop it.
pub struct TransportSink {
    reader: BufReader<Box<dyn Read>>,
    replies: Replies,
    engine_index: u32,
    engine_count: u32,
}

impl TransportSink {
    /// Waits for the host's greeting on `reader`, and answers it on `writer`. This starts no thread.
    ///
    /// # Safety
    /// The process is given over to whoever writes to `reader`, who can run any code in it and
    /// change any of its memory. That must be a `TransportPort`, and nothing else may use either
    /// stream. So safe code cannot connect:
    ///
    /// ```compile_fail,E0133
    /// use offsim_backend::transport::TransportSink;
    ///
    /// let _ = TransportSink::connect(std::io::empty(), std::io::sink());
    /// ```
    pub unsafe fn connect(
        reader: impl Read + 'static,
        writer: impl Write + Send + 'static,
    ) -> Result<Self, TransportError> {
        let mut reader = BufReader::<Box<dyn Read>>::new(Box::new(reader));
        let mut writer = BufWriter::<Box<dyn Write + Send>>::new(Box::new(writer));
        let Message { id, operation: Operation::Greet, arguments: [index, count, _], bytes } =
            Message::receive(&mut reader, MAX_GREETING)?
        else {
            return Err(TransportError::Garbled);
        };
        if bytes != RELEASE.as_bytes() {
            let error = TransportError::OtherRelease(String::from_utf8_lossy(&bytes).into_owned());
            Message::reply(id, Err(error.to_string())).send(&mut writer)?;
            return Err(error);
        }
        Message::reply(id, Ok((0, Vec::new()))).send(&mut writer)?;
        let (engine_index, engine_count) = (index as u32, count as u32);
        Ok(Self { reader, replies: Mutex::new(writer), engine_index, engine_count })
    }
}

impl SinkPort for TransportSink {
    fn engine_index(&self) -> u32 {
        self.engine_index
    }

    fn engine_count(&self) -> u32 {
        self.engine_count
    }

    fn serve(mut self, functions: &[RunFunction<'_>]) -> ! {
        std::thread::scope(|scope| {
            // SAFETY: the caller of `connect` has given this process over to the port that writes
            // these requests.
            let mut server = unsafe { Server::new(functions, &self.replies, scope) };
            let error = loop {
                // An image may have any size.
                match Message::receive(&mut self.reader, usize::MAX) {
                    Ok(Message { operation: Operation::Exit, .. }) => std::process::exit(0),
                    Ok(request) => server.handle(request),
                    Err(error) => break error,
                }
            };
            // The stream of a host that was killed just ends, which is not worth a message.
            if matches!(error, TransportError::Garbled) {
                let _ = writeln!(std::io::stderr(), "offsim: error: on the device, {error}");
            }
            exit_immediately(1)
        })
    }
}

impl fmt::Debug for TransportSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportSink")
            .field("engine_index", &self.engine_index)
            .field("engine_count", &self.engine_count)
            .finish_non_exhaustive()
    }
}
