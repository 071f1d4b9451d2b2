//! The side of the command that reports.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, IoSliceMut, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{SealFlags, fcntl_add_seals};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, bind, recvmsg};

use super::address::{Address, SEPARATOR};
use super::layout::{self, CRASHED, EXTENT, OVERFLOWED};

/// How long logs may stay open after the run. A process that was killed takes a moment to go.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSING_POLL: Duration = Duration::from_millis(2);

/// The log of one [`Writer`](super::Writer).
#[derive(Debug, PartialEq, Eq)]
pub struct Received {
    /// All that was written, up to the last write that was finished.
    pub bytes: Vec<u8>,
    /// Whether anything is missing from them.
    pub state: State,
    /// Whether the process has crashed, if it [said so](super::Writer::note_crashes).
    pub has_crashed: bool,
}

/// Whether a log has all that its process meant to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The writer has gone, and the log has all that it wrote.
    Closed,
    /// The process was still running after the run had ended.
    StillOpen,
    /// Something did not fit in the log.
    Overflowed,
}

/// The sockets at which a run's logs arrive.
#[derive(Debug)]
pub struct Collector {
    address: Address,
    sockets: Vec<UnixDatagram>,
}

impl Collector {
    /// Starts to listen. Logs wait in the sockets until [`Self::collect_during`] takes them.
    pub fn new() -> io::Result<Self> {
        let mut address =
            Address::random(std::path::absolute(std::env::temp_dir()).unwrap_or_default())?;
        let socket = UnixDatagram::unbound()?;
        bind(&socket, &address.abstract_socket()?)?;
        // Few programs need the socket file, so a folder that cannot hold it must not stop the run.
        let in_folder = address.socket_file().and_then(|path| {
            let socket = UnixDatagram::bind(&path).ok()?;
            let _ = fs::set_permissions(path, Permissions::from_mode(0o666));
            Some(socket)
        });
        if in_folder.is_none() {
            address.folder = PathBuf::new();
        }
        Ok(Self { address, sockets: [socket].into_iter().chain(in_folder).collect() })
    }

    /// The text that makes a [`Writer`](super::Writer) hand its log to this collector, and also to
    /// the collectors that `others` names.
    pub fn addresses(&self, others: Option<&OsStr>) -> OsString {
        let mut list = self.address.to_os_string();
        if let Some(others) = others {
            list.extend([SEPARATOR.as_ref(), others]);
        }
        list
    }

    /// Calls `run`, and meanwhile gives `sink` each log once, or the reason why it cannot be read.
    ///
    /// A finished log is given up as soon as another arrives, so the collector needs descriptors
    /// only for the processes that are alive at once.
    pub fn collect_during<T>(
        self,
        mut sink: impl FnMut(io::Result<Received>) + Send,
        run: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let (run_ended, running) = io::pipe()?;
        std::thread::scope(|scope| {
            let serve = || self.serve(&run_ended, &mut sink);
            let server = std::thread::Builder::new().spawn_scoped(scope, serve)?;
            let result = run();
            drop(running);
            server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(result)
        })
    }

    fn serve(
        &self,
        run_ended: &PipeReader,
        sink: &mut impl FnMut(io::Result<Received>),
    ) -> io::Result<()> {
        let sources = self.sockets.iter().map(AsFd::as_fd).chain([run_ended.as_fd()]);
        let mut sources: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let (mut open, mut deadline) = (Vec::new(), None);
        loop {
            if deadline.is_none() {
                retry_on_intr(|| poll(&mut sources, None))?;
                let has_ended = sources.last().is_some_and(|pipe| !pipe.revents().is_empty());
                deadline = has_ended.then(|| Instant::now() + CLOSING_TIMEOUT);
            }
            for socket in &self.sockets {
                while self.receive(socket, &mut open, sink)? {
                    take_closed(&mut open, sink);
                }
            }
            take_closed(&mut open, sink);
            match deadline {
                Some(deadline) if open.is_empty() || Instant::now() > deadline => break,
                Some(_) => std::thread::sleep(CLOSING_POLL),
                None => {}
            }
        }
        open.iter().map(|file| read(file, State::StillOpen)).for_each(sink);
        Ok(())
    }

    /// Takes one message from `socket`, and returns false if none was waiting.
    fn receive(
        &self,
        socket: &UnixDatagram,
        open: &mut Vec<File>,
        sink: &mut impl FnMut(io::Result<Received>),
    ) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, mut secret) = (RecvAncillaryBuffer::new(&mut space), [0; 64]);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let len = match recvmsg(socket, &mut [IoSliceMut::new(&mut secret)], &mut control, flags) {
            Err(Errno::AGAIN) => return Ok(false),
            message => message?.bytes,
        };
        if secret.get(..len) == Some(self.address.secret.as_bytes()) {
            let file = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                _ => None,
            });
            match file {
                Some(file) => open.push(file.into()),
                // The kernel drops a file for which the receiver has no descriptor left.
                None => sink(Err(Errno::MFILE.into())),
            }
        }
        Ok(true)
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if let Some(path) = self.address.socket_file() {
            let _ = fs::remove_file(path);
        }
    }
}

/// Gives `sink` the logs whose writers have gone. The kernel refuses to seal a file against writing
/// for just as long as any process has it mapped, and a sealed file can never change again.
fn take_closed(open: &mut Vec<File>, sink: &mut impl FnMut(io::Result<Received>)) {
    let closed = open.extract_if(.., |file| fcntl_add_seals(file, SealFlags::WRITE).is_ok());
    closed.map(|file| read(&file, State::Closed)).for_each(sink);
}

fn read(file: &File, state: State) -> io::Result<Received> {
    let word = |offset: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, offset as u64).map(|()| u64::from_ne_bytes(bytes))
    };
    // A wild store of the program's may have changed the header, so it is not trusted.
    let extent = layout::unpack(word(EXTENT)?);
    if extent.start > extent.end || u64::from(extent.end) > file.metadata()?.len() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the program has overwritten it"));
    }
    let mut bytes = vec![0; extent.len()];
    file.read_exact_at(&mut bytes, extent.start.into())?;
    let state = if word(OVERFLOWED)? == 0 { state } else { State::Overflowed };
    Ok(Received { bytes, state, has_crashed: word(CRASHED)? != 0 })
}
