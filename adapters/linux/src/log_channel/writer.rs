//! The side of the process that logs.

use std::ffi::OsStr;
use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, sendmsg_addr,
};

use super::address::Address;
use super::layout::{self, CRASHED, EXTENT, HEADER, OVERFLOWED};
use crate::crash::{Action, Crash, Handler, RunOn, install};
use crate::crash_mark::CrashMark;
use crate::mapping::Mapping;
use crate::process::{Owner, exit_immediately};
use crate::signal::{CRASHES, SIGBUS, SIGSEGV, die_of};

/// The exit status of a process that cannot hand over its log. It is the command's own status for
/// a run that was not wholly observed.
const UNOBSERVED: i32 = 68;

/// One log of this process. In a forked child it writes nothing, and the child must open its own.
#[derive(Debug)]
pub struct Writer {
    /// The log's file in this process's memory. Only `drop` takes it out.
    mapping: Option<Mapping>,
    owner: Owner,
    /// The length of the file and of the mapping.
    size: u32,
    /// The bytes of the file that are the log.
    extent: Range<u32>,
    crash_mark: Option<CrashMark>,
}

/// Ends the process as the signal would have, but by way of [`die_of`], which sets the crash marks.
struct Die;

impl Handler for Die {
    fn handle(crash: &mut Crash<'_>) {
        die_of(crash.signal())
    }
}

impl Writer {
    /// Starts a log of at most `capacity` bytes, and hands it to each collector in `addresses`.
    /// The capacity costs address space, and no memory until it is used.
    pub fn open(addresses: &OsStr, capacity: u32) -> io::Result<Self> {
        let size = capacity.saturating_add(HEADER as u32);
        let file = memfd_create(c"offsim-log", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, size.into())?;
        // The collector takes a file that nobody has mapped for a finished log, so this comes first.
        let mapping = Mapping::shared_anywhere(file.as_fd(), size.into())?;
        for address in Address::parse_list(addresses)? {
            hand_over(file.as_fd(), &address)?;
        }
        let extent = HEADER as u32..HEADER as u32;
        let owner = Owner::this_process();
        Ok(Self { mapping: Some(mapping), owner, size, extent, crash_mark: None })
    }

    /// Does as [`Self::open`], or ends the process with a message and status 68.
    ///
    /// The command cannot know of a process that does not reach it. If the process went on, the run
    /// would pass although a part of it was never observed.
    pub fn open_or_exit(addresses: &OsStr, capacity: u32) -> Self {
        Self::open(addresses, capacity).unwrap_or_else(|cause| {
            let message = format!(
                "offsim: error: process {} cannot reach the offsim command that should report on \
                 it: {cause}\n  help: start offsim on the same machine and in the same container \
                 as the program, and keep it running until the program ends\n",
                std::process::id()
            );
            let _ = io::stderr().write_all(message.as_bytes());
            exit_immediately(UNOBSERVED)
        })
    }

    /// From now on, a crash of this process shows in [`Received`](super::Received), unless a handler
    /// of the program's deals with it. Faults in memory are left to the backend's own handler, which
    /// has more to say about them, and ends with [`die_of`] too.
    pub fn note_crashes(&mut self) {
        let is_new = self.is_own() && self.crash_mark.is_none();
        let Some(mapping) = self.mapping.as_ref().filter(|_| is_new) else { return };
        // SAFETY: the word is an aligned one in the header, which is only ever accessed atomically.
        // `drop` leaks the mapping unless it can withdraw the mark.
        self.crash_mark = unsafe { CrashMark::new(mapping.start().add(CRASHED).cast()) };
        for signal in CRASHES.into_iter().filter(|signal| ![SIGSEGV, SIGBUS].contains(signal)) {
            if Action::current(signal).is_default() {
                install::<Die>(signal, RunOn::SignalStack);
            }
        }
    }

    /// Whether this is the process that opened the log, and not a child that was forked from it.
    fn is_own(&self) -> bool {
        self.owner.is_this_process()
    }

    /// Adds all of `bytes` to the log. If they do not fit, it marks the log as overflowed instead.
    pub fn append(&mut self, bytes: &[u8]) {
        self.commit(self.extent.start, self.extent.end..self.size, bytes);
    }

    /// Makes `bytes` the whole log, or marks it as overflowed. They may take half of the capacity,
    /// since the old contents stay in the other half until the new ones are in place.
    pub fn replace(&mut self, bytes: &[u8]) {
        let middle = self.size.midpoint(HEADER as u32);
        let free =
            if self.extent.start < middle { middle..self.size } else { HEADER as u32..middle };
        self.commit(free.start, free, bytes);
    }

    /// Puts `bytes` at the start of `free`, and makes the log reach from `start` to their end.
    /// `free` lies in the file, after the header.
    fn commit(&mut self, start: u32, free: Range<u32>, bytes: &[u8]) {
        let Some(mapping) = self.mapping.as_ref().filter(|_| self.is_own()) else { return };
        let word = |offset: usize| {
            // SAFETY: both offsets are multiples of 8 inside the header of a page-aligned mapping,
            // which this process has (checked above). The header is only ever accessed atomically.
            unsafe { mapping.start().add(offset).cast::<AtomicU64>().as_ref() }
        };
        if bytes.len() > free.len() {
            return word(OVERFLOWED).store(1, Release);
        }
        // SAFETY: `free` lies in the mapping, and `bytes` fit in it (checked above). No reference to
        // the contents is ever made, so `bytes` cannot overlap them, and `&mut self` keeps other
        // threads out.
        unsafe {
            let target = mapping.start().add(free.start as usize);
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), target.as_ptr(), bytes.len());
        }
        self.extent = start..free.start + bytes.len() as u32;
        word(EXTENT).store(layout::pack(&self.extent), Release);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A forked child has not inherited the pages, and may have mapped something else there.
        let is_unused = self.is_own() && self.crash_mark.take().is_none_or(CrashMark::withdraw);
        if let Some(mapping) = self.mapping.take().filter(|_| !is_unused) {
            mapping.leak();
        }
    }
}

/// Sends `file` to a collector, through whichever of its sockets this process can reach.
fn hand_over(file: BorrowedFd<'_>, address: &Address) -> io::Result<()> {
    let (socket, files) = (UnixDatagram::unbound()?, [file]);
    let send = |to: SocketAddrUnix| {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let secret = [IoSlice::new(address.secret.as_bytes())];
        retry_on_intr(|| sendmsg_addr(&socket, &to, &secret, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    };
    send(address.abstract_socket()?).or_else(|cause| match address.socket_file() {
        Some(path) => send(SocketAddrUnix::new(path)?),
        None => Err(cause),
    })
}
