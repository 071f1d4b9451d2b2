//! A mapping bug, as the program that has it sees it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::source::{Directive, Variable};

/// The kinds of mapping bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A kernel touched a host address.
    HostAccess,
    /// The host touched a device address.
    DeviceAccess,
    /// A map extends a mapping that is present.
    PartialOverlap,
    /// Data that must be present is absent.
    NotPresent,
    /// A kernel touched a released buffer.
    UseAfterUnmap,
    /// Data is still mapped at exit.
    Leak,
    /// A kernel left its section.
    OutOfBounds,
    /// A map runs past the host's object.
    OversizedSection,
    /// Device bytes that nothing wrote were read.
    Uninitialized,
    /// A kernel read bytes that the host has since changed.
    StaleDevice,
    /// The host read bytes that a kernel has since changed.
    StaleHost,
}

/// How bad a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The results are right all the same.
    Warning,
    /// The program goes wrong on a real device.
    Error,
}

impl Kind {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::HostAccess => "host-access",
            Self::DeviceAccess => "device-access",
            Self::PartialOverlap => "partial-overlap",
            Self::NotPresent => "not-present",
            Self::UseAfterUnmap => "use-after-unmap",
            Self::Leak => "leak",
            Self::OutOfBounds => "out-of-bounds",
            Self::OversizedSection => "oversized-section",
            Self::Uninitialized => "uninitialized",
            Self::StaleDevice => "stale-device",
            Self::StaleHost => "stale-host",
        }
    }
}

impl Severity {
    /// Only a leak is no error.
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Leak { Self::Warning } else { Self::Error }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One of the two copies of some data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The host's.
    Host,
    /// The device's.
    Device,
}

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of the executable or library that has it.
    pub module: String,
    /// The address that one of its bytes has in that file.
    pub address: u64,
}

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    /// Whether it is a store.
    pub is_write: bool,
    /// Whether the host made it.
    pub is_on_host: bool,
}

/// A mapping bug. Its offsets are bytes, counted from the start of the variable's object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: Kind,
    /// The device's number.
    pub device: u32,
    /// The data that it is about.
    pub variable: Option<Variable>,
    /// If the data lies behind a pointer that is stored in the variable, that pointer's offset.
    pub pointer: Option<i64>,
    /// The first byte that is at fault.
    pub offset: Option<i64>,
    /// The bytes that are mapped. For an oversized section, those that the host has.
    pub extent: Option<Range<i64>>,
    /// The bytes that the directive names.
    pub wanted: Option<Range<i64>>,
    /// The access that is at fault, unless a directive is.
    pub touch: Option<Touch>,
    /// Its stack, innermost first. A store that only left traces has none.
    pub frames: Vec<Frame>,
    /// The directive that is at fault, or whose kernel is.
    pub during: Option<Directive>,
    /// The directive that mapped the data.
    pub mapped: Option<Directive>,
    /// The directive that released it.
    pub released: Option<Directive>,
    /// The kernels that may have changed it, the latest first.
    pub kernels: Vec<Directive>,
    /// The stack of the host's first store since the copies were equal.
    pub host_write: Vec<Frame>,
}

impl Finding {
    /// One of which nothing more is known yet.
    pub fn new(kind: Kind, device: u32) -> Self {
        let (variable, pointer, offset, extent, wanted, touch) = Default::default();
        let (frames, during, mapped, released, kernels, host_write) = Default::default();
        Self {
            kind,
            device,
            variable,
            pointer,
            offset,
            extent,
            wanted,
            touch,
            frames,
            during,
            mapped,
            released,
            kernels,
            host_write,
        }
    }
}

/// Something that limits what a check could see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remark {
    /// There were too many buffers for each to have guard pages.
    OutOfGuards,
    /// The device is not a simulated one with memory of its own.
    NotIsolated,
    /// The program was not built for checking.
    NotInstrumented,
    /// There were too many findings to keep.
    TooManyFindings,
}

/// One line of a process's log. Findings are numbered from 0, in the log's order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// The process has started a device. It is the first.
    Process {
        /// Its executable.
        program: String,
        /// Its identity.
        pid: u32,
        /// Its rank, if MPI has started it.
        rank: Option<u32>,
    },
    /// A new finding.
    Found {
        /// The nanoseconds since 1970, which order the findings of several processes.
        at: u128,
        /// What was found.
        finding: Box<Finding>,
    },
    /// A finding has been made this many times so far.
    Repeated {
        /// Its number.
        finding: usize,
        /// The times.
        count: u64,
    },
    /// A finding's load was followed by a store to just those bytes.
    Rewritten {
        /// Its number.
        finding: usize,
        /// The store.
        store: Frame,
    },
    /// A limit of the check.
    Remark(Remark),
}
