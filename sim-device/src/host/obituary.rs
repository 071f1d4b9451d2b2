//! Working out how a device ended, and which call did it.

use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::{Access, Blame, Cause, CoiError, Death};

use crate::shared::{LastWords, Ticket, addresses};
use crate::system::is_mapped;

#[derive(Debug)]
pub(super) struct Obituary {
    /// How the device ended, or why it never started.
    cause: Result<Cause, CoiError>,
    /// The calls that may have done it.
    suspects: Vec<Ticket>,
}

impl Obituary {
    /// `status` is what the system says, and `running` are the calls that were under way.
    pub(super) fn new(
        status: Result<Cause, CoiError>,
        words: &LastWords,
        mut running: Vec<Ticket>,
    ) -> Self {
        let cause = status.map(|status| cause_in(words).unwrap_or(status));
        let culprit = words.channel.load(Relaxed).checked_sub(1);
        running.retain(|call| {
            cause != Ok(Cause::Stopped) && culprit.is_none_or(|at| at == call.channel.into())
        });
        Self { cause, suspects: running }
    }

    /// For a device that the host has ended.
    pub(super) fn of_verdict(cause: Cause, culprit: Option<Ticket>) -> Self {
        Self { cause: Ok(cause), suspects: culprit.into_iter().collect() }
    }

    /// The error of `call`, or of some other use of the device.
    pub(super) fn error_for(&self, call: Option<Ticket>) -> CoiError {
        let blame = match self.suspects.as_slice() {
            [] => Blame::Nobody,
            [only] if call == Some(*only) => Blame::ThisCall,
            several if call.is_some_and(|call| several.contains(&call)) => Blame::OneOfSeveral,
            _ => Blame::AnotherCall,
        };
        let died = |cause| CoiError::ProcessDied(Death::new(cause, blame));
        self.cause.clone().map_or_else(|error| error, died)
    }
}

fn cause_in(words: &LastWords) -> Option<Cause> {
    let address = words.address.load(Relaxed);
    let access = match (words.signal.load(Relaxed), words.access.load(Relaxed)) {
        (0, _) => return None,
        (_, LastWords::READ) => Access::Read,
        (_, LastWords::WRITE) => Access::Write,
        (signal, _) => return Some(Cause::Signal(signal)),
    };
    Some(if is_mapped(address) && !addresses::is_ours(address) {
        Cause::HostAccess(access, HostAddr::new(address))
    } else {
        Cause::BadAccess(access, DeviceAddr::new(address))
    })
}
