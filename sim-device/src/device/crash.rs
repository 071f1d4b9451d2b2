//! Telling the host which call ended the device, and how.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use offsim_domain::check::shadow::Usage;
use offsim_linux::crash::{self, Access, Crash, Handler, RunOn};
use offsim_linux::process::{Owner, at_exit, exit_immediately};
use offsim_linux::signal::{CRASHES, SIGSEGV, die_of};
use offsim_linux::stack::Stack;
use offsim_linux::thread::current_handle;

use super::{memory, report};
use crate::shared::{CrashRecord, INSPECTION_CHANNEL, Incident, IncidentKind};

/// How long a thread that crashes waits for an earlier one to end the device. The limit matters
/// only if the earlier one needs a lock that the later one holds.
const REPORT_TIME_LIMIT: Duration = Duration::from_secs(30);

/// The record, and the process that has it mapped. A kernel's forked child does not.
static RECORD: OnceLock<(&CrashRecord, Owner)> = OnceLock::new();
/// The first thread that has crashed, or 0.
static FIRST_TO_CRASH: AtomicU64 = AtomicU64::new(0);
/// The thread that is in `exit`, or 0.
static EXITING: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The channel whose call this thread is running.
    static RUNNING: Cell<Option<u16>> = const { Cell::new(None) };
    /// The crash and its instruction, while this thread's handler is unwinding the stack for it.
    static UNWINDING: Cell<Option<(Incident, u64)>> = const { Cell::new(None) };
}

pub(super) fn install(record: &'static CrashRecord) {
    extern "C" fn on_exit() {
        EXITING.store(current_handle(), Relaxed);
        write_record(None);
    }
    RECORD.get_or_init(|| (record, Owner::this_process()));
    claim_signals();
    at_exit(on_exit);
}

/// Call this again after loading a library, which may have installed handlers of its own, as MPI's
/// do. It does nothing on a unified device, whose signals are the program's.
pub(super) fn claim_signals() {
    if RECORD.get().is_some() {
        for signal in CRASHES {
            crash::install::<OnCrash>(signal, RunOn::SignalStack);
        }
    }
}

/// Runs a call of `channel`, which gets the blame if this thread ends the device meanwhile.
#[inline]
pub(super) fn running<T>(channel: u16, call: impl FnOnce() -> T) -> T {
    RUNNING.set(Some(channel));
    let result = call();
    RUNNING.set(None);
    result
}

fn record() -> Option<&'static CrashRecord> {
    RECORD.get().filter(|(_, owner)| owner.is_this_process()).map(|&(record, _)| record)
}

/// Only the first call has an effect, so a crash in an exit handler does not hide the exit.
fn write_record(incident: Option<Incident>) {
    let Some(record) = record().filter(|record| record.taken.swap(1, Relaxed) == 0) else { return };
    record.channel.store(RUNNING.get().map_or(0, |channel| u32::from(channel) + 1), Relaxed);
    if let Some(incident) = incident {
        record.incident.store(incident);
    }
}

struct OnCrash;

impl Handler for OnCrash {
    fn handle(crash: &mut Crash<'_>) {
        if record().is_none() {
            die_of(crash.signal());
        }
        // libomp's destructor frees what its idle threads still use, which is no fault of a kernel's.
        if ![0, current_handle()].contains(&EXITING.load(Relaxed)) {
            std::thread::sleep(REPORT_TIME_LIMIT);
        }
        if let Some((incident, instruction)) = UNWINDING.take() {
            // The unwinder has crashed on a stack that the kernel overwrote.
            end_device(incident, &Stack::only(instruction));
        }
        let incident = describe(crash);
        if !report::is_wanted() {
            end_device(incident, &Stack::only(crash.instruction()));
        }
        UNWINDING.set(Some((incident, crash.instruction())));
        let stack = crash.stack();
        UNWINDING.set(None);
        if incident.kind == IncidentKind::BadAccess && memory::is_in_arena(incident.address) {
            report::send(Incident { kind: IncidentKind::GuardPage, ..incident }, &stack);
            if memory::open_guard_page(incident.address) {
                return;
            }
        }
        end_device(incident, &stack)
    }
}

fn describe(crash: &Crash<'_>) -> Incident {
    let (signal, fault) = (crash.signal(), crash.page_fault());
    let access = fault.map(|fault| fault.access);
    let kind = match access.filter(|_| signal == SIGSEGV) {
        Some(_) if crash.is_stack_overflow() => IncidentKind::StackOverflow,
        Some(Access::Execute) => IncidentKind::BadJump,
        Some(Access::Read | Access::Write) => IncidentKind::BadAccess,
        None => IncidentKind::Signal,
    };
    let usage = if access == Some(Access::Write) { Usage::Store } else { Usage::Load };
    let (address, len) = fault.map_or((0, 0), |fault| (fault.address, 1));
    Incident { kind, signal, usage, address, len }
}

fn end_device(incident: Incident, stack: &Stack) -> ! {
    match FIRST_TO_CRASH.compare_exchange(0, current_handle(), Relaxed, Relaxed) {
        Ok(_) => {
            write_record(Some(incident));
            // The checker may ask the inspection thread for memory before it answers a report.
            if report::is_wanted() && RUNNING.get() != Some(INSPECTION_CHANNEL) {
                report::send(incident, stack);
            }
        }
        // The threads of a team often crash together, and only the first is reported.
        Err(first) if first != current_handle() => std::thread::sleep(REPORT_TIME_LIMIT),
        Err(_) => {}
    }
    // Exiting, unlike dying of the signal, leaves no core file behind.
    exit_immediately(128 + incident.signal)
}
