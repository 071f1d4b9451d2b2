//! Telling a checking host about a suspect access or a crash.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offsim_domain::check::shadow::Usage;
use offsim_linux::modules::with_module_at;
use offsim_linux::process::Owner;
use offsim_linux::stack::Stack;
use offsim_linux::thread::current_handle;

use crate::shared::{Incident, IncidentKind, ReportSlot, SpinBudget};

/// The slot, and the process that has it mapped. It is set only if the host is checking.
static SLOT: OnceLock<(&ReportSlot, Owner)> = OnceLock::new();
/// The thread that is using the slot, or 0.
static USER: AtomicU64 = AtomicU64::new(0);

pub(super) fn install(slot: &'static ReportSlot) {
    Stack::prepare();
    SLOT.get_or_init(|| (slot, Owner::this_process()));
}

/// Whether a checking host takes reports from this process.
pub(super) fn is_wanted() -> bool {
    SLOT.get().is_some_and(|(_, owner)| owner.is_this_process())
}

/// On a device whose host is checking, tells the host that the instrumented code which returns to
/// `caller` is about to use some poisoned bytes. The result says whether that is a finding.
pub fn report_poisoned_access(bytes: Range<u64>, usage: Usage, caller: u64) -> bool {
    let (kind, len) = (IncidentKind::Poisoned, bytes.end.saturating_sub(bytes.start));
    let incident = Incident { kind, signal: 0, usage, address: bytes.start, len };
    is_wanted() && send(incident, &Stack::of_call(caller))
}

/// Waits until the host has looked at `incident`, and returns whether it is a finding. Call it only
/// if reports [are wanted](is_wanted). A signal handler may call this.
pub(super) fn send(incident: Incident, stack: &Stack) -> bool {
    let Some((slot, _)) = SLOT.get() else { return false };
    // A thread that overflows its stack in here comes back from its handler, and has the lock.
    let this_thread = current_handle();
    while USER.compare_exchange(0, this_thread, Acquire, Relaxed).is_err_and(|it| it != this_thread)
    {
        std::thread::yield_now();
    }
    slot.incident.store(incident);
    store_stack(slot, stack);

    // QUESTION: publishes the rest of the slot.
    slot.asked.fetch_add(1, Release);
    slot.question_doorbell.ring();
    // ANSWER: pairs with the host's store. The host makes the two equal whatever overwrote them.
    let is_answered = || slot.answered.load(Acquire) == slot.asked.load(Relaxed);
    slot.answer_doorbell.wait(&SpinBudget::with_sleep_limit(), is_answered);
    let is_finding = slot.is_finding.load(Relaxed) != 0;
    USER.store(0, Release);
    is_finding
}

/// The host has other addresses, so each frame goes as a file and an address in that file.
fn store_stack(slot: &ReportSlot, stack: &Stack) {
    let mut len = 0;
    for &address in stack.addresses() {
        with_module_at(address, |module| {
            let in_file = address.wrapping_sub(module.base()).to_ne_bytes();
            let bytes = in_file.iter().chain(module.name().to_bytes_with_nul());
            for (place, &byte) in slot.stack[len..].iter().zip(bytes) {
                place.store(byte, Relaxed);
                len += 1;
            }
        });
    }
    slot.stack_len.store(len as u32, Relaxed);
}
