//! Which of this process's devices has an address.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_linux::memory::is_readable_in;

use super::arena::Arena;

/// The running devices, in a form that a signal handler can read. With more devices than this, a
/// fault at the address of a later one is reported as one at an invalid address.
static DEVICES: [Device; 64] = [const { Device::vacant() }; 64];

#[derive(Debug)]
struct Device {
    is_taken: AtomicBool,
    index: AtomicU32,
    arena: [AtomicU64; 2],
    /// The start of the host's own mapping of the arena.
    view: AtomicU64,
    /// The id of the device's process. It is 0 until the other fields are set.
    pid: AtomicU32,
}

impl Device {
    const fn vacant() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            index: AtomicU32::new(0),
            arena: [AtomicU64::new(0), AtomicU64::new(0)],
            view: AtomicU64::new(0),
            pid: AtomicU32::new(0),
        }
    }

    fn position_of(&self, address: u64) -> Option<u64> {
        let arena = self.arena[0].load(Relaxed)..self.arena[1].load(Relaxed);
        arena.contains(&address).then(|| address - arena.start)
    }
}

/// Keeps a device in the list.
#[derive(Debug)]
pub(super) struct Registration(&'static Device);

impl Registration {
    pub(super) fn new(index: u32, pid: u32, arena: &Arena) -> Option<Self> {
        let device = DEVICES.iter().find(|device| !device.is_taken.swap(true, Acquire))?;
        device.index.store(index, Relaxed);
        device.arena[0].store(arena.span().start().get(), Relaxed);
        device.arena[1].store(arena.span().end().get(), Relaxed);
        device.view.store(arena.host_view(arena.span().start()).addr() as u64, Relaxed);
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

/// Where the host can reach a byte of a device's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostView {
    /// The index of the device.
    pub device: u32,
    /// The byte's address in the host's own mapping. Its lower half is that of the device's address.
    pub address: HostAddr,
}

/// The host's view of the byte at `address`, if that is in a device's arena and the host cannot use it as it is.
pub fn host_view(address: DeviceAddr) -> Option<HostView> {
    let (device, position) = running().find_map(|it| Some((it, it.position_of(address.get())?)))?;
    let view = HostAddr::new(device.view.load(Relaxed) + position);
    let is_closed = !is_readable_in(std::process::id(), address.get());
    is_closed.then(|| HostView { device: device.index.load(Relaxed), address: view })
}

/// The index of the device that has `address` in its arena, or as one of its globals or allocations.
pub(super) fn device_with(address: u64) -> Option<u32> {
    let has_it = |it: &&Device| {
        it.position_of(address).is_some() || is_readable_in(it.pid.load(Relaxed), address)
    };
    running().find(has_it).map(|device| device.index.load(Relaxed))
}

fn running() -> impl Iterator<Item = &'static Device> {
    // REGISTERED: pairs with the store in `Registration::new`.
    DEVICES.iter().filter(|device| device.pid.load(Acquire) != 0)
}
