//! Catching the host when it touches a device's memory, or any other that it may not.

use std::ffi::{c_int, c_void};
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_ports::Access;

use crate::system::{PageFault, SignalHandler, handle_signal};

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
}

impl HostFault {
    /// The address, as its device knows it.
    pub fn device_address(&self) -> DeviceAddr {
        DeviceAddr::new(self.address.get())
    }

    /// # Safety
    /// As for [`PageFault::behind`].
    unsafe fn behind(info: *const libc::siginfo_t, context: *mut c_void) -> Option<Self> {
        // SAFETY: the conditions are the caller's.
        let fault = unsafe { PageFault::behind(info, context) }?;
        let device = DEVICES.iter().find(|device| device.has(fault.address));
        Some(Self {
            device: device.map(|device| device.index.load(Relaxed)),
            access: fault.access,
            address: HostAddr::new(fault.address),
            instruction: HostAddr::new(fault.instruction),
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

/// The devices that run, in a form that a signal handler can read. Past this many, a device's
/// addresses are merely invalid.
static DEVICES: [Device; 64] = [const { Device::vacant() }; 64];
static TRAP: OnceLock<Trap> = OnceLock::new();

struct Trap {
    report: fn(HostFault),
    earlier: libc::sigaction,
}

#[derive(Debug)]
struct Device {
    is_taken: AtomicBool,
    index: AtomicU32,
    arena: [AtomicU64; 2],
    /// Not 0 once the other fields are set.
    pid: AtomicI32,
}

impl Device {
    const fn vacant() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            index: AtomicU32::new(0),
            arena: [AtomicU64::new(0), AtomicU64::new(0)],
            pid: AtomicI32::new(0),
        }
    }

    /// Whether `address` is in the arena, or else is one of the device's globals or allocations.
    fn has(&self, address: u64) -> bool {
        // REGISTERED: pairs with the store in `Registration::new`.
        let pid = self.pid.load(Acquire);
        let mut byte = 0u8;
        let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let remote = libc::iovec { iov_base: address as _, iov_len: 1 };
        // SAFETY: it writes at most that one byte.
        let probe =
            || unsafe { libc::process_vm_readv(pid, &raw const local, 1, &raw const remote, 1, 0) };
        let arena = self.arena[0].load(Relaxed)..self.arena[1].load(Relaxed);
        pid != 0 && (arena.contains(&address) || probe() == 1)
    }
}

/// A device's place in the list, for as long as this lives.
#[derive(Debug)]
pub(super) struct Registration(&'static Device);

impl Registration {
    pub(super) fn new(index: u32, pid: i32, arena: Span<DeviceAddr>) -> Option<Self> {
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

/// From now on, calls `report` just before a fault ends this process. A fault that is not in a
/// device's memory goes instead to the handler that was installed before, if there was one.
///
/// `report` runs in a signal handler. Only the first call of this function has an effect.
pub fn handle_host_faults(report: fn(HostFault)) {
    TRAP.get_or_init(|| Trap {
        report,
        earlier: handle_signal(libc::SIGSEGV, on_fault, libc::SA_ONSTACK),
    });
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // Until the trap is complete, returning repeats the fault.
    let Some(Trap { earlier, .. }) = TRAP.get() else { return };
    // SAFETY: these are a handler's own arguments.
    let fault = unsafe { HostFault::behind(info, context) };
    let is_on_device = fault.is_some_and(|fault| fault.device.is_some());
    let handler = if is_on_device { libc::SIG_DFL } else { earlier.sa_sigaction };
    // SAFETY: any other value is the program's handler, of the type that its flags say.
    unsafe {
        match handler {
            // The program's stack for signals may be too small for a report, as Rust's is. So the
            // fault is left to repeat, and is then handled on the thread's own stack.
            libc::SIG_DFL | libc::SIG_IGN if fault.is_some() => {
                handle_signal(signal, on_last_fault, 0);
            }
            libc::SIG_DFL | libc::SIG_IGN => on_last_fault(signal, info, context),
            _ if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, SignalHandler>(handler)(signal, info, context);
            }
            _ => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

extern "C" fn on_last_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's own arguments, and the default action needs nothing of ours.
    unsafe {
        if let Some((trap, fault)) = TRAP.get().zip(HostFault::behind(info, context)) {
            (trap.report)(fault);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
