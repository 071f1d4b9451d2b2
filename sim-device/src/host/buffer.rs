//! Buffers as callers hold them, and how a live one is told from a stale copy.
//!
//! A [`Buffer`] is `Copy`, so safe code can destroy it twice, use it afterwards, or give it to
//! another device. So each allocation has a *slot*: a word that holds the id of its arena, and a
//! *generation* that grows when the allocation is released. A buffer is live only while its slot
//! still has its generation, which takes one load to check. Slots are reused and never freed, so
//! even the buffer of a device that is long gone can be checked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::CoiError;

/// The arena's id is in the upper half, and the generation in the lower.
type Slot = &'static AtomicU64;

/// The slots of the arenas that are gone. Nobody waits for this lock, which a forked child may have
/// inherited: without it, a slot is only made anew or left unused.
static UNOWNED: Mutex<Vec<Slot>> = Mutex::new(Vec::new());

/// Memory on a simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    /// There is none if the buffer only names memory that the device had already.
    pub(super) allocation: Option<Allocation>,
}

/// Names one allocation among all that this process's devices ever make.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allocation {
    slot: Slot,
    generation: u32,
    /// Whether it is whole pages, which the host has at the device's address too.
    pub(super) is_shared: bool,
}

impl Allocation {
    /// Whether `arena` has made it and has not released it. It takes no lock.
    #[inline]
    pub(super) fn is_live_in(self, arena: ArenaId) -> bool {
        self.slot.load(Relaxed) == arena.with(self.generation)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ArenaId(u32);

impl ArenaId {
    pub(super) fn new() -> Self {
        static ARENAS: AtomicU32 = AtomicU32::new(0);
        Self(ARENAS.fetch_add(1, Relaxed))
    }

    /// The value of a slot of this arena's.
    #[inline]
    fn with(self, generation: u32) -> u64 {
        u64::from(self.0) << u32::BITS | u64::from(generation)
    }
}

/// The slots of one arena.
#[derive(Debug)]
pub(super) struct Slots {
    arena: ArenaId,
    all: Vec<Slot>,
    spare: Vec<Slot>,
}

impl Slots {
    pub(super) fn new(arena: ArenaId) -> Self {
        Self { arena, all: Vec::new(), spare: Vec::new() }
    }

    /// Begins an allocation.
    #[inline]
    pub(super) fn issue(&mut self) -> Allocation {
        let slot = self.spare.pop().unwrap_or_else(|| self.adopt());
        Allocation { slot, generation: slot.load(Relaxed) as u32, is_shared: false }
    }

    #[cold]
    fn adopt(&mut self) -> Slot {
        let unowned = UNOWNED.try_lock().and_then(|mut slots| slots.pop());
        let slot = unowned.unwrap_or_else(|| Box::leak(Box::default()));
        slot.store(self.arena.with(slot.load(Relaxed) as u32), Relaxed);
        self.all.push(slot);
        slot
    }

    /// Ends an allocation, and says whether it was live.
    #[inline]
    pub(super) fn retire(&mut self, allocation: Allocation) -> bool {
        let is_live = allocation.is_live_in(self.arena);
        if is_live && advance(allocation.slot) {
            self.spare.push(allocation.slot);
        }
        is_live
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.all.retain(|slot| advance(slot));
        if let Some(mut unowned) = UNOWNED.try_lock() {
            unowned.append(&mut self.all);
        }
    }
}

/// Moves a slot to its next generation, and says whether it may be used again. One whose
/// generations are used up is abandoned, so that no two allocations are ever taken for each other.
#[inline]
fn advance(slot: Slot) -> bool {
    let value = slot.load(Relaxed);
    let generation = (value as u32).saturating_add(1);
    slot.store(value >> u32::BITS << u32::BITS | u64::from(generation), Relaxed);
    generation != u32::MAX
}

/// A section that is known to lie in its buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed<'a> {
    buffer: &'a Buffer,
    section: &'a Section<Offset>,
}

impl<'a> Placed<'a> {
    /// Checks `section` against its buffer, and against the `host` side of its copy.
    #[inline]
    pub(super) fn new(
        buffer: &'a Buffer,
        section: &'a Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<Self, CoiError> {
        let len = buffer.span.len();
        let fits =
            section.extent().end().get() <= len.get() && section.check_same_size(host).is_ok();
        if fits { Ok(Self { buffer, section }) } else { Err(CoiError::OutOfRange(len)) }
    }

    #[inline]
    pub(super) fn buffer(self) -> &'a Buffer {
        self.buffer
    }

    /// The address of the section's first run of bytes.
    #[inline]
    pub(super) fn start(self) -> DeviceAddr {
        self.buffer.span.start().wrapping_offset(self.section.start().get().cast_signed())
    }

    #[inline]
    pub(super) fn shape(self) -> &'a Shape {
        self.section.shape()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_abandoned_before_its_generation_wraps() {
        let arena = ArenaId::new();
        let mut slots = Slots::new(arena);
        let first = slots.issue();
        let last = Allocation { generation: u32::MAX - 1, ..first };
        last.slot.store(arena.with(last.generation), Relaxed);
        assert!(slots.retire(last));
        assert!(!std::ptr::eq(slots.issue().slot, first.slot));
        assert!(!first.is_live_in(arena) && !last.is_live_in(arena));
    }
}
