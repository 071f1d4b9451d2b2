//! The device's memory, through the host's own view of it.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use offsim_domain::plan::Layout;
use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiError, RedZones};
use parking_lot::{Mutex, MutexGuard};
use rustix::mm::{Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap_fixed};

use super::guards::Guards;
use super::heap::Heap;
use crate::shared::ARENA_OFFSET;
use crate::shared::addresses::{DEVICE_ARENAS, HOST_VIEWS, first_free};
use crate::system::{Mapping, PAGE};

/// Memory on a simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Wrapped,
    Allocated,
    /// Whole pages that the host has at the device's address too.
    Shared,
}

/// A section that is known to lie in its buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed<'a> {
    buffer: Span<DeviceAddr>,
    section: &'a Section<Offset>,
}

impl<'a> Placed<'a> {
    /// Checks `section` against its buffer, and against the `host` side of its copy.
    #[inline]
    pub(super) fn new(
        buffer: &Buffer,
        section: &'a Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<Self, CoiError> {
        let len = buffer.span.len();
        let fits =
            section.extent().end().get() <= len.get() && section.check_same_size(host).is_ok();
        if fits {
            Ok(Self { buffer: buffer.span, section })
        } else {
            Err(CoiError::OutOfRange(len))
        }
    }

    #[inline]
    pub(super) fn buffer(self) -> Span<DeviceAddr> {
        self.buffer
    }

    /// The address of the first run.
    #[inline]
    pub(super) fn start(self) -> DeviceAddr {
        self.buffer.start().wrapping_offset(self.section.start().get().cast_signed())
    }

    #[inline]
    pub(super) fn shape(self) -> &'a Shape {
        self.section.shape()
    }
}

#[derive(Debug)]
pub(super) struct Arena {
    view: Mapping,
    /// Where the device sees it.
    span: Span<DeviceAddr>,
    /// Keeps host data out of that range, so that a device address always faults on the host. A
    /// device in the host's process uses the view, and has none.
    reservation: Option<Mapping>,
    heap: Mutex<Heap>,
    /// It is locked before the heap.
    guards: Option<Mutex<Guards>>,
}

/// How a device reaches its arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// Through the host's own view.
    Resident,
    /// Through a mapping of its own.
    Apart,
    /// Likewise, and only where it has buffers.
    Guarded,
}

impl Arena {
    pub(super) fn len(capacity: ByteLen, reach: Reach) -> u64 {
        Heap::arena_len(capacity) + if reach == Reach::Guarded { Guards::LEN } else { 0 }
    }

    pub(super) fn map(file: BorrowedFd, capacity: ByteLen, reach: Reach) -> io::Result<Self> {
        let len = Self::len(capacity, reach);
        let map = |range| first_free(range, |at| Mapping::shared(file, ARENA_OFFSET, len, at));
        let (reservation, view) = if reach == Reach::Resident {
            (None, map(DEVICE_ARENAS)?)
        } else {
            (Some(first_free(DEVICE_ARENAS, |at| Mapping::reserved(at, len))?), map(HOST_VIEWS)?)
        };
        let start = reservation.as_ref().unwrap_or(&view).start();
        let start = DeviceAddr::new(start.addr().get() as u64);
        Ok(Self {
            view,
            span: Span::new(start, ByteLen::new(len)).map_err(io::Error::other)?,
            reservation,
            heap: Mutex::new(Heap::new(capacity)),
            guards: (reach == Reach::Guarded)
                .then(|| Mutex::new(Guards::new(Heap::arena_len(capacity)))),
        })
    }

    #[inline]
    pub(super) fn span(&self) -> Span<DeviceAddr> {
        self.span
    }

    /// Where the host sees `address`, which lies in the arena.
    #[inline]
    pub(super) fn host_view(&self, address: DeviceAddr) -> *mut u8 {
        self.view.start().as_ptr().wrapping_offset(address.offset_from(self.span.start()) as isize)
    }

    #[inline]
    pub(super) fn allocate(&self, layout: Layout) -> Result<Buffer, CoiError> {
        let position = match &self.guards {
            None => self.heap.lock().allocate(layout),
            Some(guards) => self.allocate_guarded(&mut guards.lock(), layout),
        };
        Ok(self.buffer_at(position?, layout))
    }

    #[inline]
    fn buffer_at(&self, position: u64, layout: Layout) -> Buffer {
        let start = self.span.start().wrapping_offset(position.cast_signed());
        if layout.is_zeroed() {
            // SAFETY: the heap has just given these bytes of the view to us alone.
            unsafe { self.host_view(start).write_bytes(0, layout.size().as_usize()) };
        }
        let span = Span::new(start, layout.size()).expect("the heap stays inside the arena");
        Buffer { span, kind: Kind::Allocated }
    }

    /// Allocates memory that has one address on both sides.
    pub(super) fn allocate_shared(&self, len: ByteLen) -> Result<Buffer, CoiError> {
        if self.reservation.is_none() {
            return self.allocate(Layout::new(len));
        }
        let len = len.get().checked_next_multiple_of(PAGE).map_or(len, ByteLen::new);
        let layout = Layout::aligned(len, PAGE);
        let position = self.heap.lock().allocate(layout)?;
        let buffer = self.buffer_at(position, layout);
        let (pages, place) = (self.host_view(buffer.span.start()), buffer.span.start().get());
        // SAFETY: with an old size of 0, this maps the pages a second time. They replace a part of
        // our reservation that only this buffer has.
        let mirrored = unsafe {
            mremap_fixed(pages.cast(), 0, len.as_usize(), MremapFlags::MAYMOVE, place as _)
        };
        mirrored.map(|_| Buffer { kind: Kind::Shared, ..buffer }).map_err(|cause| {
            self.release(buffer);
            CoiError::system("share device memory with the host", cause)
        })
    }

    /// Puts the reservation back in the place of a shared buffer, and says whether it could.
    #[cold]
    fn withdraw(span: Span<DeviceAddr>) -> bool {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        let (place, len) = (span.start().get(), span.len().as_usize());
        // SAFETY: the range is the buffer's, which is not used any more.
        unsafe { mmap_anonymous(place as _, len, ProtFlags::empty(), flags) }.is_ok()
    }

    #[inline]
    pub(super) fn release(&self, buffer: Buffer) {
        let is_ours = buffer.kind != Kind::Wrapped && self.span.contains(buffer.span);
        if !is_ours || (buffer.kind == Kind::Shared && !Self::withdraw(buffer.span)) {
            return;
        }
        let position = buffer.span.start().offset_from(self.span.start()).cast_unsigned();
        let len = buffer.span.len();
        if !self
            .guards
            .as_ref()
            .is_some_and(|it| self.release_guarded(&mut it.lock(), position, len))
        {
            self.heap.lock().release(position, len, |pages| self.discard(&pages));
        }
    }

    /// Whether a buffer has come or gone since the last call.
    pub(super) fn was_used(&self) -> bool {
        self.heap.lock().was_used()
    }

    /// Gives the pooled pages back to the system, in steps, so that an allocation never waits long
    /// and stops it.
    pub(super) fn shrink(&self) {
        const STEP: u64 = 4 << 20;
        let mut heap = self.heap.lock();
        while !heap.was_used() && heap.shrink(STEP, |pages| self.discard(&pages)) {
            MutexGuard::bump(&mut heap);
        }
    }

    /// Gives back pages that stay free meanwhile.
    fn discard(&self, pages: &Range<u64>) {
        let start = self.view.start().as_ptr().wrapping_add(pages.start as usize);
        // SAFETY: the pages lie in the view. If the advice is refused, they only stay resident.
        let _ = unsafe {
            madvise(start.cast(), (pages.end - pages.start) as usize, Advice::LinuxRemove)
        };
    }
}

/// The arena of a device that is checked.
impl Arena {
    #[inline]
    pub(super) fn is_guarded(&self) -> bool {
        self.guards.is_some()
    }

    /// With no plot left, a buffer comes from the heap, with room for canaries on both sides.
    #[cold]
    fn allocate_guarded(&self, guards: &mut Guards, layout: Layout) -> Result<u64, CoiError> {
        self.heap.lock().charge(layout, |heap| {
            guards.take(layout).or_else(|| {
                let lead = layout.align() + layout.phase();
                let len = lead + layout.size().get() + Layout::new(ByteLen::ZERO).align();
                let block = heap.take_block(Layout::aligned(ByteLen::new(len), layout.align()))?;
                guards.padded.insert(block + lead, block..block + len);
                Some(block + lead)
            })
        })
    }

    /// Says whether the buffer was one of [`allocate_guarded`](Self::allocate_guarded)'s.
    #[cold]
    fn release_guarded(&self, guards: &mut Guards, position: u64, len: ByteLen) -> bool {
        if let Some(plot) = guards.give_back(position) {
            self.discard(&plot);
        } else if let Some(Range { start, end }) = guards.padded.remove(&position) {
            self.heap
                .lock()
                .give_back(start, ByteLen::new(end - start), |pages| self.discard(&pages));
        } else {
            return false;
        }
        self.heap.lock().refund(len);
        true
    }

    pub(super) fn room(&self, buffer: DeviceAddr) -> Option<RedZones> {
        let (guards, position) =
            (self.guards.as_ref()?.lock(), buffer.offset_from(self.span.start()).cast_unsigned());
        let pages = guards.pages(position);
        let (is_guarded, Range { start, end }) =
            (pages.is_some(), pages.or_else(|| guards.padded.get(&position).cloned())?);
        let span = Span::new(
            self.span.start().wrapping_offset(start.cast_signed()),
            ByteLen::new(end - start),
        );
        Some(RedZones { span: span.ok()?, is_guarded })
    }

    /// The start and the length of each range that the device must close, and then open.
    pub(super) fn take_guard_changes(&self) -> [Vec<[u64; 2]>; 2] {
        let changes = self.guards.as_ref().map(|guards| guards.lock().take_changes());
        let on_device = |it: Range<u64>| [self.span.start().get() + it.start, it.end - it.start];
        changes.unwrap_or_default().map(|ranges| ranges.into_iter().map(on_device).collect())
    }
}
