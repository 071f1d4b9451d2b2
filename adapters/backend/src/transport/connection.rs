//! What a backend provides: a way to start a device's process, and to exchange bytes with it.

use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use offsim_ports::{Cause, SinkProgram};

/// A way to start a program on a device.
pub trait Transport: Send + Sync + 'static {
    /// Starts `program` on the device with the index `engine`. The program must give its end of the
    /// connection to [`TransportSink::connect`](super::TransportSink::connect).
    ///
    /// The transport heeds the program's `name`, `executable`, `arguments`, `environment` and
    /// `shows_output`. The port takes care of the other fields.
    fn start(&self, engine: u32, program: &SinkProgram) -> io::Result<Connection>;
}

/// The host's control over a device's process. A [`Child`] has it already.
pub trait DeviceProcess: Send + 'static {
    /// What ended the process, or `None` while it runs. This must not block.
    fn try_wait(&mut self) -> Option<Cause>;

    /// Ends the process if it still runs, and returns once it is gone. The port calls this exactly
    /// once, also for a process that has ended by itself.
    fn kill(&mut self);
}

impl DeviceProcess for Child {
    fn try_wait(&mut self) -> Option<Cause> {
        // There is no status if the program has reaped this child itself, or ignores `SIGCHLD`.
        let Ok(status) = Child::try_wait(self) else { return Some(Cause::Unknown) };
        let (code, signal) = (status?.code(), status?.signal());
        Some(code.map(Cause::Exit).or(signal.map(Cause::Signal)).unwrap_or(Cause::Unknown))
    }

    fn kill(&mut self) {
        // The id of a child that someone else has reaped may be another process's by now.
        if matches!(Child::try_wait(self), Ok(None)) && Child::kill(self).is_ok() {
            let _ = self.wait();
        }
    }
}

/// The host's end of a stream of bytes, and the process at its other end.
pub struct Connection {
    pub(super) reader: Box<dyn Read + Send>,
    pub(super) writer: Box<dyn Write + Send>,
    pub(super) process: Box<dyn DeviceProcess>,
}

impl Connection {
    /// `reader` gives what `process` writes, and `process` reads what `writer` is given. Both must
    /// deliver the bytes unchanged and in order, and may block. The port buffers them itself.
    ///
    /// Each of the three is used on a thread of its own, where all signals are blocked and a panic
    /// aborts the program.
    pub fn new(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
        process: impl DeviceProcess,
    ) -> Self {
        Self { reader: Box::new(reader), writer: Box::new(writer), process: Box::new(process) }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
