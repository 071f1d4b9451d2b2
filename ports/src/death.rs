//! How a device's process ended.

use std::time::Duration;
use std::{fmt, io};

use offsim_domain::{DeviceAddr, HostAddr};

/// The end of a device's process, as one caller sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{blame} {cause}")]
#[non_exhaustive]
pub struct Death {
    /// What happened.
    pub cause: Cause,
    /// How the call that reports the death relates to it.
    pub blame: Blame,
}

impl Death {
    /// The death that had this cause, seen from a call that relates to it in this way.
    pub fn new(cause: Cause, blame: Blame) -> Self {
        Self { cause, blame }
    }
}

/// What ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The process touched an address that is valid only on the host.
    HostAccess(Access, HostAddr),
    /// The process touched an address that is valid on neither side.
    BadAccess(Access, DeviceAddr),
    /// The signal with this number ended the process.
    Signal(i32),
    /// One of the threads of the process ran out of stack.
    StackOverflow,
    /// The process exited with this status.
    Exit(i32),
    /// A kernel ran for longer than this limit.
    Overdue(Duration),
    /// The user asked for the device to be lost at the launch with this number.
    Lost(u64),
    /// The process overwrote the memory that carries its calls.
    Garbled,
    /// The host stopped the process.
    Stopped,
    /// The backend cannot tell.
    Unknown,
    /// The connection to the process ended or failed in this way while the process ran.
    Disconnected(io::ErrorKind),
    /// What came from the process was no message, or did not answer a request.
    BadMessage,
}

/// What was done to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load, or the fetch of an instruction.
    Read,
    /// A store.
    Write,
}

/// How the call that reports a death relates to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blame {
    /// This call was the cause.
    ThisCall,
    /// Several calls were running, this among them, and the backend cannot tell them apart.
    OneOfSeveral,
    /// Another call was the cause.
    AnotherCall,
    /// No call was running, or the backend does not know.
    Nobody,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "wrote to",
        })
    }
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ThisCall => "the kernel",
            Self::OneOfSeveral => "this kernel, or one that ran beside it,",
            Self::AnotherCall => "another kernel",
            Self::Nobody => "the device's process",
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::HostAccess(access, address) => write!(f, "{access} host address {address}"),
            Self::BadAccess(access, address) => write!(f, "{access} invalid address {address}"),
            Self::Signal(number) => match describe_signal(number) {
                Some(description) => write!(f, "{description} (signal {number})"),
                None => write!(f, "was ended by signal {number}"),
            },
            Self::StackOverflow => f.write_str("overflowed its stack"),
            Self::Exit(status) => write!(f, "exited with status {status}"),
            Self::Overdue(limit) => write!(f, "ran past its time limit of {limit:?}"),
            Self::Lost(launch) => write!(f, "was lost at launch {launch}, as was asked for"),
            Self::Garbled => f.write_str("overwrote the memory that carries its calls"),
            Self::Stopped => f.write_str("was stopped by the host"),
            Self::Unknown => f.write_str("ended for an unknown reason"),
            Self::Disconnected(reason) => write!(f, "lost its connection to the host ({reason})"),
            Self::BadMessage => f.write_str("sent a message that the host cannot understand"),
        }
    }
}

/// Describes a signal, by its number on Linux.
fn describe_signal(number: i32) -> Option<&'static str> {
    Some(match number {
        4 => "crashed on an illegal instruction or a trap",
        6 => "aborted",
        7 => "crashed with a bus error",
        8 => "crashed on an arithmetic error",
        9 => "was killed",
        11 => "crashed with a segmentation fault",
        13 => "wrote to a closed pipe",
        _ => return None,
    })
}
