//! What checking means: findings, and the rules that lead to them.
//!
//! A false alarm costs more than a miss, so wherever the evidence is mixed there is no finding.

mod bits;
mod coherence;
mod conflict;
mod conflict_wording;
mod event;
mod finding;
mod frame;
mod help;
mod kernel_report;
mod kind;
mod log;
mod message;
mod names;
mod remark;
pub mod shadow;
mod spelling;
#[cfg(test)]
mod wording_tests;

pub use self::bits::Bits;
pub use self::coherence::{Coherence, Reading, Side, Snapshot};
pub use self::conflict::{
    Act, Cause, Conflict, Iteration, Parties, Pattern, Race, Remedy, Storage,
};
pub use self::event::{Deed, Event};
pub use self::finding::{Alias, Basis, Callee, Crash, Finding, STRUCT_IN_REGISTERS, Touch};
pub use self::frame::Frame;
pub use self::kernel_report::{Accessed, Construct, Gap, Inquiry, KernelReport, RacingAccess};
pub use self::kind::{Kind, Severity};
pub use self::log::Entry;
pub use self::names::Names;
pub use self::remark::{Effect, Remark};
pub use crate::source::{Directive, Location, Variable, Verb};

/// The environment variable that turns checking on.
pub const CHECK_VARIABLE: &str = "OFFSIM_CHECK";
/// The environment variable that makes a copy count as a read of its source.
pub const STRICT_VARIABLE: &str = "OFFSIM_STRICT";
/// The environment variable that has the host's stale pages protected.
pub const PROTECT_VARIABLE: &str = "OFFSIM_PROTECT_PAGES";
/// The environment variable that tells each process where to send its [`Entry`]s.
pub const LOG_VARIABLE: &str = "OFFSIM_CHECK_LOG";
