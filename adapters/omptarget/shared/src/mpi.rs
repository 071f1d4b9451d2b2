//! MPI's use of a device's memory, which is allowed only if the user has said that MPI is GPU-aware.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_backend::simulator::{HostView, host_view};
use offsim_check::Checker;
use offsim_domain::check::shadow::Intent;
use offsim_domain::order::Ranges;
use offsim_domain::variables::GPU_AWARE_MPI;
use offsim_domain::{Address, DeviceAddr, read_switch};
use offsim_linux::signal::{SIGSEGV, die_of};
use offsim_linux::stack::Call;
use offsim_ports::hooks::{Event, Loan, Message};

use crate::diagnostics;

pub(crate) static IS_GPU_AWARE: LazyLock<bool> = LazyLock::new(|| {
    let read = |name| diagnostics::setting(name, "on or off", |it| read_switch(name, it).ok());
    GPU_AWARE_MPI.into_iter().find_map(read).unwrap_or(false)
});

/// The monitor of a program that has no hooks. It follows only devices' memory.
struct Monitor(Option<&'static Checker>);

/// Wraps MPI's functions, if that is needed and not done.
pub(crate) fn wrap(checker: Option<&'static Checker>) {
    static IS_WRAPPED: AtomicBool = AtomicBool::new(false);
    if (checker.is_some() || *IS_GPU_AWARE) && !IS_WRAPPED.swap(true, Relaxed) {
        // SAFETY: only one thread comes here, and the runtime has wrapped OpenMP's library before it starts
        // a device.
        unsafe { offsim_mpi::wrap(Box::leak(Box::new(Monitor(checker)))) };
    }
}

/// The address that MPI gets in place of `address`.
pub(crate) fn reach(address: u64) -> u64 {
    let view = IS_GPU_AWARE.then(|| host_view(DeviceAddr::new(address))).flatten();
    view.map_or(address, |view| view.address.get())
}

/// Takes in a `message`, if that is in a device's memory.
pub(crate) fn use_device(checker: &Checker, message: &Message<'_>) {
    let start = DeviceAddr::new(message.bytes.hull().start);
    let Some(HostView { device, .. }) = host_view(start) else { return };
    if *IS_GPU_AWARE {
        return checker.mpi_access(device, message);
    }
    // MPI would crash too, but perhaps in a later call or in another rank.
    checker.refuse_mpi_access(device, message);
    if checker.abandon() {
        die_of(SIGSEGV);
    }
}

impl offsim_mpi::Monitor for Monitor {
    fn is_checking(&self) -> bool {
        self.0.is_some()
    }

    fn reach(&self, address: u64) -> u64 {
        reach(address)
    }

    fn use_host(&self, _: &Ranges, _: Intent, _: &Call) {}

    fn use_device(&self, message: &Message<'_>) {
        self.0.inspect(|checker| use_device(checker, message));
    }

    fn lend(&self, loan: &Loan<'_>) {
        let is_on_device = |run: &&Range<u64>| host_view(DeviceAddr::new(run.start)).is_some();
        let bytes: &Ranges = &loan.bytes.runs().iter().filter(is_on_device).cloned().collect();
        self.0.filter(|_| !bytes.is_empty()).inspect(|it| it.lend(&Loan { bytes, ..*loan }));
    }

    fn announce(&self, event: &Event) {
        self.0.filter(|_| *IS_GPU_AWARE).inspect(|checker| checker.host_event(event));
    }
}
