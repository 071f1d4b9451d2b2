//! Telling a stack overflow from other faults, for a host that learns only how its sink has ended.

use offsim_linux::crash::{Action, Crash, Handler, RunOn, install};
use offsim_linux::signal::{SIGSEGV, die_of};

use crate::wire::STACK_OVERFLOW;

struct Die;

impl Handler for Die {
    fn handle(crash: &mut Crash<'_>) {
        die_of(if crash.is_stack_overflow() { STACK_OVERFLOW } else { crash.signal() })
    }
}

/// Makes an overflow on a thread that has a signal stack end the process with [`STACK_OVERFLOW`],
/// unless the program handles faults itself.
pub(super) fn watch() {
    if !Action::current(SIGSEGV).is_handler() {
        install::<Die>(SIGSEGV, RunOn::SignalStack);
    }
}
