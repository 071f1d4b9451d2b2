//! What has happened to a buffer, which a finding about it tells.

use serde::{Deserialize, Serialize};

use super::frame::Frame;
use crate::source::Directive;

/// Something that happens to a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deed {
    /// It is allocated on its device.
    Mapped,
    /// A data directive finds it present.
    MappedAgain,
    /// Some of it is copied to the device.
    Sent,
    /// Some of it is copied from the device.
    Fetched,
    /// A kernel is given it, and may write it.
    GivenToKernel,
    /// The host stores to its own copy, for the first time since the two were equal.
    WrittenByHost,
    /// A GPU-aware MPI stores to it.
    WrittenByMpi,
    /// It is released.
    Unmapped,
}

/// The latest time that one place has done one thing to a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// What it did.
    pub deed: Deed,
    /// The place, if that is a directive.
    pub directive: Option<Directive>,
    /// The place, if that is an instruction.
    pub frame: Option<Frame>,
}

impl Deed {
    /// The words for it in a report.
    pub fn words(self) -> &'static str {
        match self {
            Self::Mapped => "mapped",
            Self::MappedAgain => "mapped again",
            Self::Sent => "copied to the device",
            Self::Fetched => "copied to the host",
            Self::GivenToKernel => "given to a kernel",
            Self::WrittenByHost => "written by the host",
            Self::WrittenByMpi => "written by MPI",
            Self::Unmapped => "unmapped",
        }
    }
}
