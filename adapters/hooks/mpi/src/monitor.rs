//! Whoever wants to know what MPI does with the program's buffers.

use std::sync::OnceLock;

use offsim_domain::check::shadow::Intent;
use offsim_domain::order::Ranges;
use offsim_linux::stack::Call;
use offsim_ports::hooks::{Event, Loan, Message};

static MONITOR: OnceLock<&dyn Monitor> = OnceLock::new();

/// Hears of MPI's uses of buffers.
pub trait Monitor: Sync {
    /// Whether a check is under way. If not, only [`reach`](Self::reach) is called.
    fn is_checking(&self) -> bool;

    /// The address that MPI gets in place of `address`, which may be a device's.
    fn reach(&self, address: u64) -> u64;

    /// Takes in that `call` is about to use the host's `bytes`, or has finished an operation that wrote them.
    fn use_host(&self, bytes: &Ranges, intent: Intent, call: &Call);

    /// Does the same for bytes that may be a device's.
    fn use_device(&self, message: &Message<'_>);

    /// Takes in that MPI keeps a buffer after its call has returned.
    fn lend(&self, loan: &Loan<'_>);

    /// Takes in the end of a loan, or a use that is not described.
    fn announce(&self, event: &Event);
}

pub(crate) fn set(monitor: &'static dyn Monitor) {
    MONITOR.get_or_init(|| monitor);
}

/// The monitor, which is set before any function is wrapped.
pub(crate) fn monitor() -> &'static dyn Monitor {
    *MONITOR.wait()
}
