//! The device's memory, through the host's own view of it.
//!
//! A *position* is an offset from the start of the arena.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use offsim_domain::plan::Layout;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::mapping::{Mapping, PAGE};
use offsim_linux::sync::Mutex;
use offsim_ports::{CoiError, RedZones};

use super::buffer::{Allocation, ArenaId, Buffer, Slots};
use super::guarded_heap::GuardedHeap;
use super::guards::Guards;
use super::heap::Heap;
use super::pages::{Pages, discard};
use crate::shared::addresses::{DEVICE_ARENAS, HOST_VIEWS, first_free};
use crate::shared::{ARENA_OFFSET, GuardChange};

#[derive(Debug)]
pub(super) struct Arena {
    /// The host's mapping. The simulator reaches it through raw pointers only.
    view: Mapping,
    /// The addresses at which the device sees the arena.
    span: Span<DeviceAddr>,
    /// Keeps host data out of that range, so that a device address always faults on the host. A
    /// unified device uses the view itself, and needs no reservation.
    reservation: Option<Mapping>,
    id: ArenaId,
    allocator: Mutex<Allocator>,
    /// Only a checked device has guard pages. This is locked before the allocator.
    guards: Option<Mutex<GuardedHeap>>,
}

#[derive(Debug)]
struct Allocator {
    heap: Heap,
    slots: Slots,
}

/// How a device sees its arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Through the host's own view.
    Unified,
    /// Through a mapping of its own.
    Separate,
    /// Through a mapping of its own, in which only the pages of live buffers are accessible.
    Guarded,
}

impl Arena {
    pub(super) fn len(capacity: ByteLen, mode: Mode) -> u64 {
        Heap::arena_len(capacity) + if mode == Mode::Guarded { Guards::LEN } else { 0 }
    }

    pub(super) fn map(file: BorrowedFd, capacity: ByteLen, mode: Mode) -> io::Result<Self> {
        let len = Self::len(capacity, mode);
        let map = |range| first_free(range, |at| Mapping::shared(file, ARENA_OFFSET, len, at));
        let (reservation, view) = if mode == Mode::Unified {
            (None, map(DEVICE_ARENAS)?)
        } else {
            (Some(first_free(DEVICE_ARENAS, |at| Mapping::reserved(at, len))?), map(HOST_VIEWS)?)
        };
        let start = DeviceAddr::new(reservation.as_ref().unwrap_or(&view).addresses().start);
        let id = ArenaId::new();
        Ok(Self {
            view,
            span: Span::new(start, ByteLen::new(len)).map_err(io::Error::other)?,
            reservation,
            id,
            allocator: Mutex::new(Allocator { heap: Heap::new(capacity), slots: Slots::new(id) }),
            guards: (mode == Mode::Guarded)
                .then(|| Mutex::new(GuardedHeap::new(Heap::arena_len(capacity)))),
        })
    }

    #[inline]
    pub(super) fn span(&self) -> Span<DeviceAddr> {
        self.span
    }

    /// Where the host sees `address`, which lies in the arena.
    #[inline]
    pub(super) fn host_view(&self, address: DeviceAddr) -> *mut u8 {
        self.view.start().as_ptr().wrapping_add(self.position_of(address) as usize)
    }

    #[inline]
    fn position_of(&self, address: DeviceAddr) -> u64 {
        address.offset_from(self.span.start()).cast_unsigned()
    }

    #[inline]
    fn span_at(&self, position: u64, len: ByteLen) -> Span<DeviceAddr> {
        let start = self.span.start().wrapping_offset(position.cast_signed());
        Span::new(start, len).expect("the heap stays inside the arena")
    }

    /// Refuses a buffer that has been destroyed, or that another device made.
    #[inline]
    pub(super) fn check_live(&self, buffer: &Buffer) -> Result<(), CoiError> {
        let is_live = buffer.allocation.is_none_or(|allocation| allocation.is_live_in(self.id));
        if is_live { Ok(()) } else { Err(CoiError::BadAddress(buffer.span)) }
    }

    #[inline]
    pub(super) fn allocate(&self, layout: Layout) -> Result<Buffer, CoiError> {
        let (position, allocation) = match &self.guards {
            None => self.allocate_with(|heap| heap.allocate(layout)),
            Some(guards) => {
                let mut guards = guards.lock();
                self.allocate_with(|heap| guards.allocate(Pages { heap, view: &self.view }, layout))
            }
        }?;
        let span = self.span_at(position, layout.size());
        if layout.is_zeroed() {
            // SAFETY: the bytes lie in the view, and the heap has just given them to us alone.
            unsafe { self.host_view(span.start()).write_bytes(0, layout.size().as_usize()) };
        }
        Ok(Buffer { span, allocation: Some(allocation) })
    }

    /// Begins the allocation whose position `place` finds.
    #[inline]
    fn allocate_with(
        &self,
        place: impl FnOnce(&mut Heap) -> Result<u64, CoiError>,
    ) -> Result<(u64, Allocation), CoiError> {
        let Allocator { heap, slots } = &mut *self.allocator.lock();
        Ok((place(heap)?, slots.issue()))
    }

    /// Allocates memory that has the same address on both sides.
    pub(super) fn allocate_shared(&self, len: ByteLen) -> Result<Buffer, CoiError> {
        let Some(reservation) = &self.reservation else { return self.allocate(Layout::new(len)) };
        let len = len.get().checked_next_multiple_of(PAGE).map_or(len, ByteLen::new);
        let (position, mut allocation) =
            self.allocate_with(|heap| heap.allocate(Layout::aligned(len, PAGE)))?;
        allocation.is_shared = true;
        let buffer = Buffer { span: self.span_at(position, len), allocation: Some(allocation) };
        // SAFETY: this part of the reservation belongs to the new buffer alone and has been
        // inaccessible until now, so no reference points into it.
        let mirrored = unsafe { reservation.mirror(&self.view, position..position + len.get()) };
        mirrored.map(|()| buffer).map_err(|cause| {
            self.release(buffer);
            CoiError::system("share device memory with the host", cause)
        })
    }

    /// Frees the memory that `buffer` owns. A buffer that is not live here is ignored.
    #[inline]
    pub(super) fn release(&self, buffer: Buffer) {
        let Some(allocation) = buffer.allocation else { return };
        let mut allocator = self.allocator.lock();
        if !allocator.slots.retire(allocation) {
            return;
        }
        let (position, len) = (self.position_of(buffer.span.start()), buffer.span.len());
        match (allocation.is_shared, &self.guards) {
            (true, _) if !self.unshare(position..position + len.get()) => {}
            (false, Some(guards)) => {
                drop(allocator);
                let mut guards = guards.lock();
                let heap = &mut self.allocator.lock().heap;
                // SAFETY: the buffer has been retired above.
                unsafe { guards.release(Pages { heap, view: &self.view }, position, len) };
            }
            _ => {
                // SAFETY: the heap is locked, and names only pages that are free.
                allocator.heap.release(position, len, |it| unsafe { discard(&self.view, it) });
            }
        }
    }

    /// Makes a shared buffer's address fault on the host again, and says whether that worked.
    #[cold]
    fn unshare(&self, positions: Range<u64>) -> bool {
        // SAFETY: the pages were those of a buffer that has just been retired. The host got only
        // their address, and may not follow it once it has destroyed the buffer.
        self.reservation.as_ref().is_some_and(|it| unsafe { it.reserve_again(positions) }.is_ok())
    }

    /// Whether a buffer has been allocated or released since the last call.
    pub(super) fn was_used(&self) -> bool {
        self.allocator.lock().heap.was_used()
    }

    /// Gives the pooled pages back to the system. It works in steps, so that an allocation never
    /// waits long, and it stops once there has been one.
    pub(super) fn shrink(&self) {
        const STEP: u64 = 4 << 20;
        /// The lock is not fair, so a waiting thread needs a moment to wake up and take it.
        const PAUSE: Duration = Duration::from_micros(100);
        let step = || {
            let heap = &mut self.allocator.lock().heap;
            // SAFETY: the heap is locked, and names only pages that are free.
            !heap.was_used() && heap.shrink(STEP, |pages| unsafe { discard(&self.view, pages) })
        };
        while step() {
            std::thread::sleep(PAUSE);
        }
    }
}

/// The arena of a device that is checked.
impl Arena {
    #[inline]
    pub(super) fn is_guarded(&self) -> bool {
        self.guards.is_some()
    }

    /// The unused bytes around the buffer that starts at `buffer`.
    pub(super) fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones> {
        let (Range { start, end }, is_guarded) =
            self.guards.as_ref()?.lock().surroundings(self.position_of(buffer))?;
        Some(RedZones { span: self.span_at(start, ByteLen::new(end - start)), is_guarded })
    }

    /// What the device must do to its view before its next call.
    pub(super) fn take_guard_changes(&self) -> Vec<GuardChange> {
        self.guards.as_ref().map(|guards| guards.lock().take_changes()).unwrap_or_default()
    }
}
