//! Catching the host when it touches a device's memory, or any other that it may not.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::crash::{self, Action, Crash, Handler, RunOn, install};
use offsim_linux::memory::is_readable_in;
use offsim_linux::signal::{SIGBUS, SIGSEGV, die_of};
use offsim_linux::sync::Mutex;
use offsim_linux::thread::current_handle;
use offsim_ports::Access;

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
        let device = DEVICES.iter().find(|device| signal == SIGSEGV && device.has(fault.address));
        Some(Self {
            device: device.map(|device| device.index.load(Relaxed)),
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

/// The running devices, in a form that a signal handler can read. With more devices than this, a
/// fault at the address of a later one is reported as one at an invalid address.
static DEVICES: [Device; 64] = [const { Device::vacant() }; 64];

#[derive(Debug)]
struct Device {
    is_taken: AtomicBool,
    index: AtomicU32,
    arena: [AtomicU64; 2],
    /// The id of the device's process. It is 0 until the other fields are set.
    pid: AtomicU32,
}

impl Device {
    const fn vacant() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            index: AtomicU32::new(0),
            arena: [AtomicU64::new(0), AtomicU64::new(0)],
            pid: AtomicU32::new(0),
        }
    }

    /// Whether `address` is in the arena, or else is one of the device's globals or allocations.
    fn has(&self, address: u64) -> bool {
        // REGISTERED: pairs with the store in `Registration::new`.
        let pid = self.pid.load(Acquire);
        let arena = self.arena[0].load(Relaxed)..self.arena[1].load(Relaxed);
        pid != 0 && (arena.contains(&address) || is_readable_in(pid, address))
    }
}

/// Keeps a device in the list that the signal handler searches.
#[derive(Debug)]
pub(super) struct Registration(&'static Device);

impl Registration {
    pub(super) fn new(index: u32, pid: u32, arena: Span<DeviceAddr>) -> Option<Self> {
        let device = DEVICES.iter().find(|device| !device.is_taken.swap(true, Acquire))?;
        device.index.store(index, Relaxed);
        device.arena[0].store(arena.start().get(), Relaxed);
        device.arena[1].store(arena.end().get(), Relaxed);
        // REGISTERED: publishes the other fields.
        device.pid.store(pid, Release);
        Some(Self(device))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.pid.store(0, Relaxed);
        self.0.is_taken.store(false, Release);
    }
}

const SIGNALS: [i32; 2] = [SIGSEGV, SIGBUS];
/// The most different actions of the program's that our handler is put in front of.
const LAYERS: usize = 8;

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
