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
    /// Every kind, in the order in which reports list them.
    pub const ALL: &[Self] = &[
        Self::HostAccess,
        Self::DeviceAccess,
        Self::PartialOverlap,
        Self::NotPresent,
        Self::UseAfterUnmap,
        Self::Leak,
        Self::OutOfBounds,
        Self::OversizedSection,
        Self::Uninitialized,
        Self::StaleDevice,
        Self::StaleHost,
    ];

    /// What the kind means, in one sentence.
    pub fn description(self) -> &'static str {
        match self {
            Self::HostAccess => "A kernel accessed the host's memory.",
            Self::DeviceAccess => "The host accessed a device's memory.",
            Self::PartialOverlap => "A map overlaps a mapping that is present, and extends it.",
            Self::NotPresent => "Data that must be present on the device is not.",
            Self::UseAfterUnmap => "A kernel accessed data after it was unmapped.",
            Self::Leak => "Data is still mapped when the program exits.",
            Self::OutOfBounds => "A kernel accessed data outside the section that is mapped.",
            Self::OversizedSection => "A map runs past the end of the host's object.",
            Self::Uninitialized => "Device memory was read before anything wrote to it.",
            Self::StaleDevice => "A kernel read data that the host has changed since it was sent.",
            Self::StaleHost => "The host read data that a kernel has changed since it was fetched.",
        }
    }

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

    /// The path of each executable or library that the finding refers to.
    pub fn modules_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let frames = self.frames.iter_mut().chain(&mut self.host_write).map(|it| &mut it.module);
        frames.chain(self.variable.as_mut().and_then(|it| it.module.as_mut()))
    }
}
