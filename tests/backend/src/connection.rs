//! The host's end of the socket, and the requests that await their replies.

use std::collections::HashMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use offsim_domain::{HostAddr, Span};
use offsim_ports::{Blame, Cause, CoiError, Death};

use crate::message::{Message, operation};

/// Fires when a request's reply has come, or the process has died.
pub(crate) type Event = Arc<OnceLock<Result<u64, CoiError>>>;

/// Turns the sink's reason for a failure into an error.
pub(crate) type Refusal = Box<dyn FnOnce(String) -> CoiError + Send>;

pub(crate) struct Connection {
    socket: UnixStream,
    /// Keeps the messages of two threads apart.
    sending: Mutex<()>,
    requests: Mutex<Requests>,
    child: Mutex<Child>,
    /// It is set under the lock of `requests`, so no request is added after the last has fired.
    death: OnceLock<Cause>,
    host_process: u32,
}

#[derive(Default)]
struct Requests {
    next_id: u64,
    pending: HashMap<u64, Pending>,
    is_stopping: bool,
}

struct Pending {
    event: Event,
    /// Where the reply's bytes go.
    output: Span<HostAddr>,
    refusal: Refusal,
    is_call: bool,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    /// Starts `command` with the other end of a new socket as its standard input.
    pub(crate) fn start(mut command: Command) -> io::Result<Arc<Self>> {
        let (socket, other_end) = UnixStream::pair()?;
        let child = command.stdin(OwnedFd::from(other_end)).spawn()?;
        let connection = Arc::new(Self {
            socket,
            sending: Mutex::default(),
            requests: Mutex::default(),
            child: Mutex::new(child),
            death: OnceLock::new(),
            host_process: std::process::id(),
        });
        let receiver = Arc::clone(&connection);
        std::thread::Builder::new().spawn(move || receiver.receive_replies())?;
        Ok(connection)
    }

    pub(crate) fn check(&self) -> Result<(), CoiError> {
        match self.death.get() {
            _ if std::process::id() != self.host_process => Err(CoiError::Forked),
            Some(&cause) => Err(CoiError::ProcessDied(Death::new(cause, Blame::Nobody))),
            None => Ok(()),
        }
    }

    /// Sends a request. The bytes of its reply replace the start of `output`.
    ///
    /// # Safety
    /// `output` must stay writable, and nothing else may use it, until the event has fired.
    pub(crate) unsafe fn send(
        &self,
        operation: u64,
        arguments: [u64; 3],
        bytes: &[u8],
        output: Span<HostAddr>,
        refusal: Refusal,
    ) -> Result<Event, CoiError> {
        // A forked child must not wait for a lock that another thread held at the fork.
        self.check()?;
        let (event, mut requests) = (Event::default(), lock(&self.requests));
        self.check()?;
        requests.next_id += 1;
        let (id, is_call) = (requests.next_id, operation == operation::RUN);
        requests.pending.insert(id, Pending { event: event.clone(), output, refusal, is_call });
        drop(requests);

        let _sending = lock(&self.sending);
        // Sending fails only if the process is gone, and its death then fires the event.
        let _ = Message { id, operation, arguments, bytes: bytes.to_vec() }.send(&self.socket);
        Ok(event)
    }

    /// Sends a request whose reply has no bytes, and waits for its result.
    pub(crate) fn ask(
        &self,
        operation: u64,
        arguments: [u64; 3],
        bytes: &[u8],
        refusal: impl FnOnce(String) -> CoiError + Send + 'static,
    ) -> Result<u64, CoiError> {
        let output = Span::empty(HostAddr::default());
        // SAFETY: the output is empty, so no memory is written.
        unsafe { self.send(operation, arguments, bytes, output, Box::new(refusal)) }?.wait().clone()
    }

    /// Ends the process, and waits until it is gone. An idle one exits when its input ends.
    pub(crate) fn stop(&self) {
        if self.check().is_ok() {
            let mut requests = lock(&self.requests);
            requests.is_stopping = true;
            if !requests.pending.is_empty() {
                let _ = lock(&self.child).kill();
            }
            drop(requests);
            let _ = self.socket.shutdown(Shutdown::Write);
            self.death.wait();
        }
    }

    fn receive_replies(&self) {
        while let Ok(reply) = Message::receive(&self.socket) {
            let pending = lock(&self.requests).pending.remove(&reply.id);
            if let Some(pending) = pending {
                pending.complete(&reply);
            }
        }
        let status = lock(&self.child).wait().ok();
        let mut requests = lock(&self.requests);
        let cause = match status.map(|status| (status.code(), status.signal())) {
            _ if requests.is_stopping => Cause::Stopped,
            Some((Some(code), _)) => Cause::Exit(code),
            Some((_, Some(signal))) => Cause::Signal(signal),
            _ => Cause::Unknown,
        };
        self.death.get_or_init(|| cause);
        let calls = requests.pending.values().filter(|pending| pending.is_call).count();
        for (_, pending) in requests.pending.drain() {
            let blame = match (pending.is_call, calls) {
                (true, 1) => Blame::ThisCall,
                (true, _) => Blame::OneOfSeveral,
                (false, _) => Blame::Nobody,
            };
            pending.event.get_or_init(|| Err(CoiError::ProcessDied(Death::new(cause, blame))));
        }
    }
}

impl Pending {
    fn complete(self, reply: &Message) {
        let outcome = if reply.operation == operation::DONE {
            let len = reply.bytes.len().min(self.output.len().as_usize());
            // SAFETY: `len` fits both sides, and the caller of `send` keeps the output writable and
            // unused until the event fires, which is only after this copy.
            unsafe { reply.bytes.as_ptr().copy_to(self.output.start().as_ptr(), len) };
            Ok(reply.arguments[0])
        } else {
            Err((self.refusal)(String::from_utf8_lossy(&reply.bytes).into_owned()))
        };
        self.event.get_or_init(|| outcome);
    }
}
