//! Buffers as callers hold them, and how a live one is told from a stale copy.
//!
//! A [`Buffer`] is `Copy`, so safe code can destroy it twice, use it afterwards, or give it to
//! another device. So each allocation has a slot with a generation number, which changes when the
//! allocation is released. A buffer is live only while its slot still has its generation.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::CoiError;

/// Memory on a simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Memory that the device had already, which the buffer does not own.
    Wrapped,
    Allocated(AllocationId),
    /// Whole pages, which the host has at the device's address too.
    Shared(AllocationId),
}

/// Names one allocation among all that this process's devices ever make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AllocationId {
    arena: u32,
    slot: u32,
    generation: u32,
}

/// The generation of each slot of one arena. It is read without a lock.
#[derive(Debug)]
pub(super) struct Generations {
    arena: u32,
    slots: boxcar::Vec<AtomicU32>,
}

/// The ids that the next allocations get, in slots that are free again. Holding this exclusively
/// is the right to change the arena's [`Generations`].
#[derive(Debug, Default)]
pub(super) struct SpareIds(Vec<AllocationId>);

impl Generations {
    pub(super) fn new() -> Self {
        static ARENAS: AtomicU32 = AtomicU32::new(0);
        Self { arena: ARENAS.fetch_add(1, Relaxed), slots: boxcar::Vec::new() }
    }

    /// The id of a new allocation.
    #[inline]
    pub(super) fn issue(&self, spare: &mut SpareIds) -> AllocationId {
        spare.0.pop().unwrap_or_else(|| self.add_slot())
    }

    #[cold]
    fn add_slot(&self) -> AllocationId {
        let slot = self.slots.push(AtomicU32::new(0));
        // Each live buffer takes at least 64 bytes, so the memory runs out first.
        let slot = u32::try_from(slot).expect("there are fewer than 2^32 live buffers");
        AllocationId { arena: self.arena, slot, generation: 0 }
    }

    #[inline]
    pub(super) fn is_live(&self, id: AllocationId) -> bool {
        self.slot_of_live(id).is_some()
    }

    #[inline]
    fn slot_of_live(&self, id: AllocationId) -> Option<&AtomicU32> {
        let slot = self.slots.get(id.slot as usize)?;
        (id.arena == self.arena && slot.load(Relaxed) == id.generation).then_some(slot)
    }

    /// Ends an allocation, and says whether it was live.
    #[inline]
    pub(super) fn retire(&self, id: AllocationId, spare: &mut SpareIds) -> bool {
        let Some(slot) = self.slot_of_live(id) else { return false };
        let generation = id.generation + 1;
        slot.store(generation, Relaxed);
        // A slot whose generations are used up is abandoned, so that no id is issued twice.
        if generation != u32::MAX {
            spare.0.push(AllocationId { generation, ..id });
        }
        true
    }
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
        let (generations, mut spare) = (Generations::new(), SpareIds::default());
        let first = generations.issue(&mut spare);
        let last = AllocationId { generation: u32::MAX - 1, ..first };
        generations.slots[0].store(last.generation, Relaxed);
        assert!(generations.retire(last, &mut spare));
        assert_eq!(generations.issue(&mut spare).slot, 1);
        assert!(!generations.is_live(first) && !generations.is_live(last));
    }
}
