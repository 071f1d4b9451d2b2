//! The runtime's side of the connection with an instrumented program's hooks.

use std::sync::OnceLock;

use offsim_backend::simulator::recover_from_host_faults;
use offsim_check::{Checker, device, recover_from_fault};
use offsim_domain::check::shadow::{Mode, Usage};
use offsim_linux::asan::ShadowMemory;
use offsim_ports::hooks::{Event, Listener, Loan, Message, Slot};

use crate::{kernel_accesses, mpi, tasking};

/// The checker of a host whose hooks have connected.
static CHECKER: OnceLock<&Checker> = OnceLock::new();
/// The shadow memory of a device whose hooks have connected.
static DEVICE_MEMORY: OnceLock<ShadowMemory> = OnceLock::new();

extern "C" fn reach(address: u64) -> u64 {
    mpi::reach(address)
}

/// Gets MPI ready for a device, unless the hooks have done that.
pub fn prepare_mpi(checker: Option<&'static Checker>) {
    if CHECKER.get().is_none() {
        mpi::wrap(checker);
    }
}

/// Connects a host's hooks to its `checker`. `sees_free` says whether they hear of every `free`.
pub fn connect_host(checker: &'static Checker, sees_free: bool) -> &'static Listener {
    extern "C" fn poisoned(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
        CHECKER
            .get()
            .is_some_and(|it| it.host_access(start..start.saturating_add(len), usage, caller))
    }
    extern "C" fn event(event: &Event) {
        CHECKER.get().inspect(|checker| checker.host_event(event));
    }
    extern "C" fn lent(loan: &Loan<'_>) {
        CHECKER.get().inspect(|checker| checker.lend(loan));
    }
    extern "C" fn used_by_mpi(message: &Message<'_>) {
        CHECKER.get().inspect(|checker| mpi::use_device(checker, message));
    }
    extern "C" fn never_wanted(_: u64, _: u64, _: u64, _: Mode) {}
    extern "C" fn never_watched(_: u64, _: Option<&Slot>, _: u64) {}

    checker.connect_hooks(sees_free);
    if ShadowMemory::find().is_some_and(|memory| memory.mailbox().protects()) {
        recover_from_host_faults(|it| recover_from_fault(it.address, it.access, it.instruction));
    }
    if CHECKER.set(checker).is_ok() {
        // SAFETY: the hooks connect from a constructor, and all redirecting is done under the loader's
        // lock or before the program has threads.
        unsafe { checker.follow_threads() };
    }
    &Listener {
        poisoned,
        traced: never_wanted,
        watched: never_wanted,
        watched_by_size: [[never_watched; 2]; 5],
        lent,
        used_by_mpi,
        reach,
        event,
    }
}

/// Connects a device's hooks to the checker's part there, and to the host.
pub fn connect_device() -> &'static Listener {
    extern "C" fn poisoned(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
        if usage == Usage::Free {
            device::freed(&(start..start.saturating_add(len)));
        }
        kernel_accesses::ask_host(start, len, usage, caller)
    }
    extern "C" fn lent(_: &Loan<'_>) {}
    extern "C" fn used_by_mpi(_: &Message<'_>) {}

    ShadowMemory::find().inspect(|&memory| _ = DEVICE_MEMORY.set(memory));
    &Listener {
        poisoned,
        traced: device::traced,
        watched: device::watched,
        watched_by_size: device::WATCHED_BY_SIZE,
        lent,
        used_by_mpi,
        reach,
        event: device::event,
    }
}

/// Runs a `kernel` on a device, under whatever check the host asks for. `wrap` wraps OpenMP's library.
#[inline]
pub fn run_kernel(wrap: fn(), kernel: impl FnOnce()) {
    let Some(&memory) = DEVICE_MEMORY.get() else { return kernel() };
    kernel_accesses::before_kernel();
    device::run_kernel(memory, || tasking::start(&device::KernelMonitor, wrap), kernel);
}
