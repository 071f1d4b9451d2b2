//! Catching the host when it touches a device's memory, or any other that it may not.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_linux::crash::{self, Action, Crash, Handler, RunOn, install};
use offsim_linux::signal::{SIGBUS, SIGSEGV, die_of};
use offsim_linux::sync::Mutex;
use offsim_linux::thread::current_handle;
use offsim_ports::Access;

use super::registry;

/// An access that is about to end the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostFault {
    /// The index of the device that has the address, if one does.
    pub device: Option<u32>,
    /// What the host did.
    pub access: Access,
    /// The address that it touched.
    pub address: HostAddr,
    /// The instruction that touched it.
    pub instruction: HostAddr,
    /// The number of the signal: a segmentation fault's, or a bus error's.
    pub signal: i32,
}

impl HostFault {
    /// The address, as its device knows it.
    pub fn device_address(&self) -> DeviceAddr {
        DeviceAddr::new(self.address.get())
    }

    fn behind(crash: &Crash<'_>) -> Option<Self> {
        let (fault, signal) = (crash.page_fault()?, crash.signal());
        // A bus error is in a file that the host has mapped, and so is never a device's.
        Some(Self {
            device: (signal == SIGSEGV).then(|| registry::device_with(fault.address)).flatten(),
            access: if fault.access == crash::Access::Write { Access::Write } else { Access::Read },
            address: HostAddr::new(fault.address),
            instruction: HostAddr::new(crash.instruction()),
            signal,
        })
    }
}

impl fmt::Display for HostFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { access, address, .. } = self;
        match self.device {
            Some(device) => write!(
                f,
                "the host {access} device address {address}, which belongs to device {device}"
            ),
            None => write!(f, "the host {access} invalid address {address}"),
        }
    }
}

const SIGNALS: [i32; 2] = [SIGSEGV, SIGBUS];
/// The most different actions of the program's that our handler is put in front of.
const LAYERS: usize = 8;

static RECOVER: OnceLock<fn(HostFault) -> bool> = OnceLock::new();
static REPORT: OnceLock<fn(HostFault)> = OnceLock::new();
/// For each of [`SIGNALS`], the action that each [`Layer`] has replaced.
static REPLACED: [[OnceLock<Action>; LAYERS]; 2] = [const { [const { OnceLock::new() }; _] }; _];

/// From now on, calls `report` just before a fault ends this process. A fault that is not in a
/// device's memory goes instead to the program's own handler, if it has one.
///
/// `report` runs in a signal handler, and only the first call's is used. A later call puts our
/// handler back in front of one that the program has installed since. That costs two system calls.
pub fn handle_host_faults(report: fn(HostFault)) {
    type Installer = fn(i32, RunOn) -> Action;
    fn layer<const N: usize>() -> (Action, Installer) {
        (Action::of::<Layer<N>>(), install::<Layer<N>>)
    }
    static INSTALLING: Mutex<()> = Mutex::new(());
    REPORT.get_or_init(|| report);
    let layers: [_; LAYERS] = [
        layer::<0>, layer::<1>, layer::<2>, layer::<3>, layer::<4>, layer::<5>, layer::<6>,
        layer::<7>,
    ]
    .map(|layer| layer());
    for (signal, replaced) in SIGNALS.into_iter().zip(&REPLACED) {
        let is_ours = |action| {
            action == Action::of::<Last>() || layers.iter().any(|&(ours, _)| ours == action)
        };
        if is_ours(Action::current(signal)) {
            continue;
        }
        let _alone = INSTALLING.lock();
        let current = Action::current(signal);
        if !is_ours(current)
            && let Some(layer) =
                replaced.iter().position(|it| *it.get_or_init(|| current) == current)
        {
            layers[layer].1(signal, RunOn::SignalStack);
        }
    }
}

/// Has the handler of [`handle_host_faults`] first offer each fault to `recover`. If that returns true, the
/// instruction is repeated. It runs in a signal handler, and only the first call's is used.
pub fn recover_from_host_faults(recover: fn(HostFault) -> bool) {
    RECOVER.get_or_init(|| recover);
}

/// Our handler, in front of one particular action of the program's.
///
/// A program's handler often passes a signal on to the one that it replaced, which may be ours. If
/// ours then passed it to the program's latest handler, the two would call each other for ever. So
/// each time that ours is put in front, it is a different function with its own successor.
struct Layer<const N: usize>;

impl<const N: usize> Handler for Layer<N> {
    fn handle(crash: &mut Crash<'_>) {
        pass_on(crash, REPLACED[usize::from(crash.signal() == SIGBUS)][N].get().copied());
    }
}

fn pass_on(crash: &mut Crash<'_>, replaced: Option<Action>) {
    let fault = HostFault::behind(crash);
    if RECOVER.get().zip(fault).is_some_and(|(recover, fault)| recover(fault)) {
        return;
    }
    let is_on_device = fault.is_some_and(|fault| fault.device.is_some());
    match replaced.filter(|action| action.is_handler() && !is_on_device) {
        // SAFETY: the program installed this handler, and so keeps its library loaded. No frame of
        // ours holds a value that must be dropped.
        Some(handler) => unsafe { handler.forward(crash) },
        // The program's signal stack may be too small for a report, as Rust's is. So the fault is
        // left to repeat, and is then handled on the thread's own stack.
        None if fault.is_some() => _ = install::<Last>(crash.signal(), RunOn::ThreadStack),
        None => die_of(crash.signal()),
    }
}

/// The handler that reports a fault, and ends the process.
struct Last;

impl Handler for Last {
    fn handle(crash: &mut Crash<'_>) {
        /// The last thread that has begun a report, which must not begin another if that crashes.
        static REPORTER: AtomicU64 = AtomicU64::new(0);
        if REPORTER.swap(current_handle(), Relaxed) != current_handle()
            && let Some((report, fault)) = REPORT.get().zip(HostFault::behind(crash))
        {
            report(fault);
        }
        die_of(crash.signal())
    }
}
