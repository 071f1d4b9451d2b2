//! Working out how a device ended, and which call caused that.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::Usage;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::{Access, Blame, Cause, CoiError, Death};

use crate::shared::addresses::is_program_memory;
use crate::shared::{CrashRecord, Incident, IncidentKind, Ticket};

/// How a device ended.
#[derive(Debug)]
pub(super) struct ExitStatus {
    /// What ended the device, or why it never started.
    cause: Result<Cause, CoiError>,
    /// The calls that may have caused it.
    suspects: Vec<Ticket>,
}

impl ExitStatus {
    /// `reported` is what the system says, and `running` are the calls that were under way. The
    /// device's own `record` knows more, if it had the time to write one.
    pub(super) fn new(
        reported: Result<Cause, CoiError>,
        record: &CrashRecord,
        mut running: Vec<Ticket>,
    ) -> Self {
        let cause = reported.map(|cause| record.incident.load().map_or(cause, cause_of_crash));
        let channel = record.channel.load(Relaxed).checked_sub(1);
        running.retain(|call| {
            cause != Ok(Cause::Stopped) && channel.is_none_or(|it| it == call.channel.into())
        });
        Self { cause, suspects: running }
    }

    /// The status of a device that the host has killed because of `call`, or of no call.
    pub(super) fn killed(cause: Cause, call: Option<Ticket>) -> Self {
        Self { cause: Ok(cause), suspects: call.into_iter().collect() }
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

/// The cause that the system's `status` of a process gives, if there is a status.
pub(super) fn cause_of_exit(status: Option<std::process::ExitStatus>) -> Cause {
    let cause = status.and_then(|it| it.code().map(Cause::Exit).or(it.signal().map(Cause::Signal)));
    cause.unwrap_or(Cause::Unknown)
}

fn cause_of_crash(Incident { kind, signal, usage, address, .. }: Incident) -> Cause {
    let access = if usage == Usage::Store { Access::Write } else { Access::Read };
    match kind {
        IncidentKind::BadAccess | IncidentKind::BadJump if is_program_memory(address) => {
            Cause::HostAccess(access, HostAddr::new(address))
        }
        IncidentKind::BadAccess | IncidentKind::BadJump => {
            Cause::BadAccess(access, DeviceAddr::new(address))
        }
        IncidentKind::StackOverflow => Cause::StackOverflow,
        _ => Cause::Signal(signal),
    }
}
