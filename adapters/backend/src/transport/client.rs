//! The host's end of a connection: the threads that write to it, read from it and watch its process.

use std::collections::VecDeque;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use offsim_linux::process::Owner;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_linux::thread::spawn_quiet;
use offsim_ports::{Cause, CoiError, Death};

use super::connection::{Connection, DeviceProcess};
use super::message::{Message, Operation, TransportError};
use super::requests::{Completion, Expected, Outcome, Requests};

/// How often the watcher asks whether the process lives. The stream may outlast it, in its child.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// How long the end of the stream and the end of the process may lie apart.
const END_TIME_LIMIT: Duration = Duration::from_secs(2);
/// How long a process may run its exit handlers.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(10);

/// Sends requests to one process. It uses no channel, because a library's constructor may call it.
#[derive(Debug)]
pub(super) struct Client {
    state: Mutex<State>,
    has_work: Condvar,
    is_ending: Condvar,
    /// It is set under the lock of `state`, so no request is added after the last has failed.
    death: OnceLock<Death>,
    owner: Owner,
}

#[derive(Debug, Default)]
struct State {
    requests: Requests,
    unsent: VecDeque<Message>,
    /// The first reason to end the process, and how long it may take to end by itself.
    ending: Option<(Cause, Duration)>,
    has_read_all: bool,
}

impl Client {
    pub(super) fn start(connection: Connection) -> io::Result<Arc<Self>> {
        let Connection { reader, writer, process } = connection;
        let client = Arc::new(Self {
            state: Mutex::default(),
            has_work: Condvar::new(),
            is_ending: Condvar::new(),
            death: OnceLock::new(),
            owner: Owner::this_process(),
        });
        let process = KillOnDrop(process);
        let [watcher, sender, receiver] = [(); 3].map(|()| Arc::clone(&client));
        spawn_quiet(c"offsim-watch", None, move || watcher.watch(process))?;
        spawn_quiet(c"offsim-send", None, move || sender.send_requests(writer))
            .and_then(|()| {
                spawn_quiet(c"offsim-receive", None, move || receiver.receive_replies(reader))
            })
            .inspect_err(|_| {
                client.end(&mut client.state.lock(), Cause::Stopped, Duration::ZERO);
            })?;
        Ok(client)
    }

    /// A forked child must call this before it takes a lock, which may have been held at the fork.
    pub(super) fn check_owner(&self) -> Result<(), CoiError> {
        if self.owner.is_this_process() { Ok(()) } else { Err(CoiError::Forked) }
    }

    pub(super) fn check(&self) -> Result<(), CoiError> {
        self.check_owner()?;
        self.death.get().map_or(Ok(()), |&death| Err(CoiError::ProcessDied(death)))
    }

    /// Queues a request.
    ///
    /// # Safety
    /// The memory of an expected output must stay writable, and nothing else may use it, until the
    /// completion is set.
    pub(super) unsafe fn send(
        &self,
        request: Message,
        expected: Expected,
    ) -> Result<Completion, CoiError> {
        self.check_owner()?;
        let (completion, mut state) = (Completion::default(), self.state.lock());
        self.check()?;
        // SAFETY: our caller keeps the output writable and unused until this completion is set.
        let id = unsafe { state.requests.add(expected, Arc::clone(&completion)) };
        state.unsent.push_back(Message { id, ..request });
        drop(state);
        self.has_work.notify_all();
        Ok(completion)
    }

    /// Sends a request whose reply has `len` bytes, and waits for its result and those bytes.
    /// `refusal` makes an error of the sink's reason for a failure.
    pub(super) fn fetch(
        &self,
        request: Message,
        len: usize,
        refusal: impl FnOnce(String) -> CoiError,
    ) -> Result<(u64, Vec<u8>), CoiError> {
        // SAFETY: no output is expected, so none of the caller's memory is written.
        match unsafe { self.send(request, Expected::Bytes(len)) }?.wait() {
            Outcome::Done(result, bytes) => Ok((*result, bytes.clone())),
            Outcome::Failed(reason) => Err(refusal(reason.clone())),
            Outcome::Died(death) => Err(CoiError::ProcessDied(*death)),
        }
    }

    /// Like [`Self::fetch`], for a reply that has only a result.
    pub(super) fn ask(
        &self,
        request: Message,
        refusal: impl FnOnce(String) -> CoiError,
    ) -> Result<u64, CoiError> {
        self.fetch(request, 0, refusal).map(|(result, _)| result)
    }

    /// Ends the process, and waits until it is gone. An idle one runs its exit handlers.
    pub(super) fn stop(&self) {
        if self.check().is_err() {
            return;
        }
        let mut state = self.state.lock();
        let mut limit = Duration::ZERO;
        if state.requests.is_empty() {
            limit = EXIT_TIME_LIMIT;
            state.unsent.push_back(Message::request(Operation::Exit, [0; 3], &[]));
            self.has_work.notify_all();
        }
        self.end(&mut state, Cause::Stopped, limit);
        drop(state);
        self.death.wait();
    }

    /// Has the watcher kill the process after `limit`, unless it has a reason to already.
    fn end(&self, state: &mut State, cause: Cause, limit: Duration) {
        state.ending.get_or_insert((cause, limit));
        self.is_ending.notify_all();
    }

    fn send_requests(&self, writer: Box<dyn Write + Send>) {
        let mut writer = BufWriter::new(writer);
        let is_idle = |state: &mut State| state.unsent.is_empty() && self.death.get().is_none();
        loop {
            let request = self.has_work.wait_while(self.state.lock(), is_idle).unsent.pop_front();
            let Some(request) = request else { return };
            if let Err(error) = request.send(&mut writer) {
                let cause = Cause::Disconnected(error.kind());
                return self.end(&mut self.state.lock(), cause, END_TIME_LIMIT);
            }
        }
    }

    fn receive_replies(&self, reader: Box<dyn Read + Send>) {
        let mut reader = BufReader::new(reader);
        let error = loop {
            let reply = Message::receive(&mut reader, Message::MAX_COPY);
            if let Err(error) = reply.and_then(|it| self.state.lock().requests.complete(it)) {
                break error;
            }
        };
        let (cause, limit) = match error {
            TransportError::Io(error) => (Cause::Disconnected(error.kind()), END_TIME_LIMIT),
            TransportError::Closed | TransportError::Truncated => {
                (Cause::Disconnected(io::ErrorKind::UnexpectedEof), END_TIME_LIMIT)
            }
            _ => (Cause::BadMessage, Duration::ZERO),
        };
        let mut state = self.state.lock();
        state.has_read_all = true;
        self.end(&mut state, cause, limit);
    }

    fn watch(&self, mut process: KillOnDrop) {
        let cause = self.await_end(&mut *process.0);
        drop(process);
        let mut state = self.state.lock();
        // Whoever sees a request fail must then find that the process is dead.
        self.death.get_or_init(|| state.requests.death(cause));
        state.requests.fail_all(cause);
        state.unsent.clear();
        self.has_work.notify_all();
    }

    /// Waits until the process has ended and its last replies are in, or until it must be killed.
    fn await_end(&self, process: &mut dyn DeviceProcess) -> Cause {
        let is_well = |state: &mut State| state.ending.is_none();
        let (cause, limit) = loop {
            let ending =
                self.is_ending.wait_while_for(self.state.lock(), is_well, WATCH_INTERVAL).ending;
            if let Some(ending) = ending.or_else(|| Some((process.try_wait()?, END_TIME_LIMIT))) {
                break ending;
            }
        };
        let deadline = Instant::now() + limit;
        let status = loop {
            let status = process.try_wait();
            // Once the host has stopped the process, no reply matters.
            let has_replies = cause == Cause::Stopped || self.state.lock().has_read_all;
            if status.is_some() && has_replies || Instant::now() >= deadline {
                break status;
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        match cause {
            // A stream ends when its process does, and the status then says more.
            Cause::Disconnected(_) => status.unwrap_or(cause),
            _ => cause,
        }
    }
}

/// Ends the process even if its watcher cannot be started.
struct KillOnDrop(Box<dyn DeviceProcess>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}
